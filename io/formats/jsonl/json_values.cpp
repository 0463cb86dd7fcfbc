/* simdjson's On-Demand interface checks only what is read, so this reads every value. Its DOM
 * interface would refuse big integers and NaN, which Python writes. */
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <clocale>
#include <new>
#include <string_view>
#include <unordered_map>
#include <vector>

extern "C" {
#include "io/formats/jsonl/json_values.h"
}

namespace
{

namespace ondemand = simdjson::ondemand;

/* A thread gives back the memory that a text or its values have taken beyond this. */
constexpr size_t MAX_IDLE_BYTES = 8 * SF_MIB;
/* The names of an object with more members are compared through a hash table. */
constexpr size_t MAX_PAIRED_MEMBERS = 32;
constexpr std::string_view BLANKS = " \t\r\n";
constexpr std::string_view UTF8_MARK = "\xef\xbb\xbf";

struct refusal {
    const char *reason;
};

/* Unlike std::vector, this does not fill what it adds. */
class buffer
{
  public:
    uint8_t *data = nullptr;
    size_t bytes = 0;

    buffer() = default;
    buffer(const buffer &) = delete;
    buffer &operator=(const buffer &) = delete;
    ~buffer()
    {
        free(data);
    }

    uint8_t *extend(size_t more)
    {
        if (bytes + more > capacity) {
            size_t larger = std::max(bytes + more, 2 * capacity);
            void *moved = realloc(data, larger);
            if (!moved)
                throw std::bad_alloc();
            data = static_cast<uint8_t *>(moved);
            capacity = larger;
        }
        bytes += more;
        return data + bytes - more;
    }

    void clear()
    {
        bytes = 0;
        if (capacity <= MAX_IDLE_BYTES)
            return;
        free(data);
        data = nullptr;
        capacity = 0;
    }

  private:
    size_t capacity = 0;
};

enum number_form {
    NO_NUMBER,
    INTEGER,
    REAL,
};

/* JSON's grammar for numbers is stricter than that of std::from_chars(). */
number_form form_of(std::string_view token)
{
    size_t at = 0;
    auto take = [&](char one, char other) {
        bool is_there = at < token.size() && (token[at] == one || token[at] == other);
        at += is_there;
        return is_there;
    };
    auto take_digits = [&] {
        size_t start = at;
        while (at < token.size() && token[at] >= '0' && token[at] <= '9')
            at++;
        return at > start;
    };
    take('-', '-');
    if (!take('0', '0') && !take_digits())
        return NO_NUMBER;
    if (at == token.size())
        return INTEGER;
    if (take('.', '.') && !take_digits())
        return NO_NUMBER;
    if (take('e', 'E')) {
        take('+', '-');
        if (!take_digits())
            return NO_NUMBER;
    }
    return at == token.size() ? REAL : NO_NUMBER;
}

/* simdjson 3.0 is not used for this, because its On-Demand interface misreads a fraction below 1
 * that has more than 19 digits. */
double to_double(std::string_view token)
{
    double number;
    if (std::from_chars(token.data(), token.data() + token.size(), number).ec == std::errc())
        return number;
    /* The number is out of range, and only strtod() says whether that means zero or infinity. */
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    return strtod_l(std::string(token).c_str(), nullptr, plain);
}

/* Where a member's name and value lie in the output. */
struct member {
    std::string_view name;
    size_t start, end;
};

class packer
{
  public:
    const sf_packed_value *pack(std::string_view text, const sf_json_choice *choice)
    {
        output.clear();
        members.clear();
        input.bytes = 0;
        uint8_t *padded = input.extend(text.size() + simdjson::SIMDJSON_PADDING);
        memset(mempcpy(padded, text.data(), text.size()), ' ', simdjson::SIMDJSON_PADDING);
        ondemand::document document = parser.iterate(padded, text.size(), input.bytes);
        add_object(document.get_object(), 1, choice);
        if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
            throw refusal{text.find("}\r{") == std::string_view::npos
                              ? "not valid JSON: more text follows the object"
                              : "its objects are separated by CR alone; convert that to LF"};
        return head_at(0);
    }

    void trim()
    {
        if (input.bytes <= MAX_IDLE_BYTES)
            return;
        input.clear();
        parser = ondemand::parser();
        members = std::vector<member>();
    }

  private:
    ondemand::parser parser;
    buffer input, output;
    std::vector<member> members; /* of all objects that are open */

    sf_packed_value *head_at(size_t offset) const
    {
        return reinterpret_cast<sf_packed_value *>(output.data + offset);
    }

    void add(sf_value_kind kind, const void *payload = "", size_t bytes = 0, uint8_t detail = 0)
    {
        size_t whole = sizeof(sf_packed_value) + sf_round_up(bytes, SF_VALUE_ALIGNMENT);
        if (output.bytes + whole > SF_MAX_VALUE_BYTES)
            throw refusal{"its values take more than the limit of 1 GiB"};
        uint8_t *at = output.extend(whole);
        const sf_packed_value head = {static_cast<uint8_t>(kind), detail, 0,
                                      static_cast<uint32_t>(bytes)};
        memset(at + whole - SF_VALUE_ALIGNMENT, 0, SF_VALUE_ALIGNMENT);
        memcpy(mempcpy(at, &head, sizeof head), payload, bytes);
    }

    void add_text(std::string_view text)
    {
        add(SF_VALUE_TEXT, text.data(), text.size());
    }
    void add_float(double number)
    {
        add(SF_VALUE_FLOAT, &number, sizeof number);
    }

    size_t open(sf_value_kind kind, unsigned depth)
    {
        if (depth > SF_MAX_VALUE_DEPTH)
            throw refusal{"nested deeper than the limit of 64 levels"};
        add(kind);
        return output.bytes - sizeof(sf_packed_value);
    }

    void close(size_t head)
    {
        head_at(head)->bytes = static_cast<uint32_t>(output.bytes - head - sizeof(sf_packed_value));
    }

    void add_integer(std::string_view token)
    {
        const char *end = token.data() + token.size();
        int64_t number;
        uint64_t large;
        if (std::from_chars(token.data(), end, number).ec == std::errc())
            add(SF_VALUE_INT, &number, sizeof number);
        else if (std::from_chars(token.data(), end, large).ec == std::errc())
            add(SF_VALUE_UINT, &large, sizeof large);
        else
            add(SF_VALUE_BIG_INT, token.data(), token.size());
    }

    void add_scalar(ondemand::value value)
    {
        std::string_view token = value.raw_json_token();
        token = token.substr(0, token.find_last_not_of(BLANKS) + 1);
        number_form form = form_of(token);
        if (form == INTEGER)
            add_integer(token);
        else if (form == REAL || token == "NaN" || token == "Infinity" || token == "-Infinity")
            add_float(to_double(token));
        else if (token == "null")
            add(SF_VALUE_NULL);
        else if (token == "true" || token == "false")
            add(SF_VALUE_BOOL, "", 0, token == "true");
        else
            throw refusal{"not valid JSON: a value is missing or malformed"};
    }

    void add_value(ondemand::value value, unsigned depth)
    {
        ondemand::json_type type;
        if (value.type().get(type) != simdjson::SUCCESS)
            type = ondemand::json_type::number;
        if (type == ondemand::json_type::string) {
            add_text(value.get_string());
        } else if (type == ondemand::json_type::object) {
            add_object(value.get_object(), depth + 1, nullptr);
        } else if (type == ondemand::json_type::array) {
            size_t head = open(SF_VALUE_LIST, depth + 1);
            for (ondemand::value item : value.get_array())
                add_value(item, depth + 1);
            close(head);
        } else {
            add_scalar(value);
        }
    }

    void add_object(ondemand::object object, unsigned depth, const sf_json_choice *choice)
    {
        size_t head = open(SF_VALUE_STRUCT, depth);
        size_t first = members.size();
        for (ondemand::field field : object) {
            size_t start = output.bytes;
            std::string_view name = field.unescaped_key();
            add_text(name);
            add_value(field.value(), depth);
            if (!choice || choice->wants(choice->owner, name.data(), name.size()))
                members.push_back({name, start, output.bytes});
            else
                output.bytes = start;
        }
        if (may_repeat_a_name(first))
            merge_repeats(first);
        members.resize(first);
        close(head);
    }

    bool may_repeat_a_name(size_t first) const
    {
        if (members.size() - first > MAX_PAIRED_MEMBERS)
            return true;
        for (size_t i = first; i < members.size(); i++) {
            for (size_t earlier = first; earlier < i; earlier++) {
                if (members[earlier].name == members[i].name)
                    return true;
            }
        }
        return false;
    }

    void merge_repeats(size_t first)
    {
        size_t start = members[first].start;
        size_t end = first;
        std::unordered_map<std::string_view, size_t> places(members.size() - first);
        for (size_t i = first; i < members.size(); i++) {
            auto place = places.try_emplace(members[i].name, end);
            members[place.first->second] = members[i];
            end += place.second;
        }
        if (end == members.size())
            return;
        const std::vector<uint8_t> old(output.data + start, output.data + output.bytes);
        output.bytes = start;
        for (size_t i = first; i < end; i++) {
            size_t bytes = members[i].end - members[i].start;
            memcpy(output.extend(bytes), &old[members[i].start - start], bytes);
        }
    }
};

const char *reason_for(simdjson::error_code error)
{
    switch (error) {
    case simdjson::UTF8_ERROR:
        return "not valid UTF-8";
    case simdjson::UNCLOSED_STRING:
        return "not valid JSON: it ends inside a string";
    case simdjson::UNESCAPED_CHARS:
        return "not valid JSON: a string has a control character that is not escaped";
    case simdjson::STRING_ERROR:
        return "not valid JSON: a string has a bad escape, or half of a surrogate pair";
    default:
        return "not valid JSON: a brace, bracket, quote, colon or comma is missing or misplaced";
    }
}

/* Returns NULL if the text is an object, and otherwise the reason. */
const char *parse(std::string_view text, const sf_json_choice *choice,
                  const sf_packed_value **object)
{
    static thread_local packer own;
    if (text.size() > SF_MAX_JSON_BYTES)
        return "longer than the limit of 256 MiB";
    if (text.substr(0, UTF8_MARK.size()) == UTF8_MARK)
        text.remove_prefix(UTF8_MARK.size());
    text.remove_prefix(std::min(text.find_first_not_of(BLANKS), text.size()));
    if (text.empty() || text[0] != '{')
        return text.substr(0, 1) == "[" ? "not a JSON object, but an array" : "not a JSON object";
    const char *reason = nullptr;
    try {
        *object = own.pack(text, choice);
    } catch (const refusal &refused) {
        reason = refused.reason;
    } catch (const simdjson::simdjson_error &error) {
        if (error.error() == simdjson::MEMALLOC)
            throw std::bad_alloc();
        reason = reason_for(error.error());
    }
    own.trim();
    return reason;
}

} // namespace

bool sf_is_utf8(const void *data, size_t bytes)
{
    return simdjson::validate_utf8(static_cast<const char *>(data), bytes);
}

int sf_json_parse_object(const uint8_t *text, size_t bytes, const sf_json_choice *choice,
                         const sf_packed_value **object, sf_failure *failure)
{
    try {
        const char *reason = parse({reinterpret_cast<const char *>(text), bytes}, choice, object);
        if (!reason)
            return 0;
        if (bytes > 0 && memchr(text, 0, bytes))
            reason = "not valid JSON: it has zero bytes, as a file that was cut short or "
                     "downloaded in part may have";
        return sf_fail_damage(failure, "%s", reason);
    } catch (const std::bad_alloc &) {
        return sf_fail_memory(failure);
    }
}
