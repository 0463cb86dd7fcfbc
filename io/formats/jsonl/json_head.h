/* Tells JSON Lines from other JSON by a file's first bytes. Any thread may call this. */
#ifndef SF_IO_FORMATS_JSONL_JSON_HEAD_H
#define SF_IO_FORMATS_JSONL_JSON_HEAD_H

#include "io/formats/sniff.h"

/** Returns SF_CONTAINER_JSONL, one of the containers for other JSON, SF_CONTAINER_UTF16, or else
 * SF_CONTAINER_UNKNOWN. The head may have any length. */
sf_container sf_json_head_container(const uint8_t *head, size_t bytes);

#endif
