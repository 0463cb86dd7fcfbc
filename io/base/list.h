/* An intrusive circular list. The head of a list is a link too. A zeroed link is in no list. */
#ifndef SF_IO_BASE_LIST_H
#define SF_IO_BASE_LIST_H

#include "io/base/base.h"

typedef struct sf_link {
    struct sf_link *prev, *next;
} sf_link;

static inline void sf_list_init(sf_link *list)
{
    list->prev = list->next = list;
}

static inline bool sf_list_empty(const sf_link *list)
{
    return list->next == list;
}

static inline bool sf_link_listed(const sf_link *link)
{
    return link->next != NULL;
}

static inline void sf_link_insert_after(sf_link *previous, sf_link *link)
{
    link->prev = previous;
    link->next = previous->next;
    previous->next->prev = link;
    previous->next = link;
}

static inline void sf_list_append(sf_link *list, sf_link *link)
{
    sf_link_insert_after(list->prev, link);
}

/** Does nothing if the link is in no list. */
static inline void sf_link_remove(sf_link *link)
{
    if (!link->next)
        return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->prev = link->next = NULL;
}

/** Remove and return the first link, or NULL. */
static inline sf_link *sf_list_pop(sf_link *list)
{
    if (sf_list_empty(list))
        return NULL;
    sf_link *link = list->next;
    list->next = link->next;
    link->next->prev = list;
    link->prev = link->next = NULL;
    return link;
}

/** Insert `item` into a list that is sorted by the member `key`, after any equal items. The search
 * starts at the end. */
#define SF_LIST_INSERT_BY(type, item, list, key)                                              \
    do {                                                                                      \
        sf_link *previous_ = (list)->prev;                                                    \
        while (previous_ != (list) && SF_CONTAINER(previous_, type, link)->key > (item)->key) \
            previous_ = previous_->prev;                                                      \
        sf_link_insert_after(previous_, &(item)->link);                                       \
    } while (0)

/** Loop over items of `type` that are listed by their member `link`. The body may remove `item`,
 * and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `item` */
#define SF_LIST_EACH(type, item, list)                                                             \
    for (type *item = SF_CONTAINER((list)->next, type, link), *item##_next;                        \
         &item->link != (list) && (item##_next = SF_CONTAINER(item->link.next, type, link), true); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
