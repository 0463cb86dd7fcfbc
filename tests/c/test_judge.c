#include "io/requests/judge.h"
#include "tests/c/support.h"

#define RANGE "HTTP/1.1 206\r\nContent-Length: 50\r\n"
#define WHOLE "HTTP/1.1 200\r\nContent-Length: 1000\r\n"

static sf_reply parse(const char *head)
{
    sf_reply reply;
    assert_int_equal(sf_reply_parse(&reply, head, strlen(head), 0), 0);
    return reply;
}

/* Asks for bytes 100 to 149 of a pinned file of 1000 bytes. */
static sf_question range_question(void)
{
    return (sf_question){
        .offset = 100,
        .bytes = 50,
        .request_bytes = 50,
        .facts = {.bytes = 1000, .pinned = true, .pin.validator.tag = sf_etag_version("a")},
    };
}

static void each_head_has_its_outcome(void **state)
{
    (void)state;
    static const struct {
        const char *head;
        sf_outcome outcome;
        uint64_t skip_bytes, body_bytes;
        const char *message;
    } cases[] = {
        {RANGE "Content-Range: bytes 100-149/1000\r\nETag: a\r\n", SF_OUTCOME_BODY, 0, 50, ""},
        {"HTTP/1.1 206\r\nContent-Range: bytes 100-109/1000\r\n", SF_OUTCOME_BODY, 0, 10, ""},
        {WHOLE, SF_OUTCOME_AGAIN, 100, 50, "whole file"},
        {RANGE "Content-Range: bytes 101-150/1000\r\n", SF_OUTCOME_RETRY, 0, 0, "another range"},
        {RANGE "Content-Range: bytes 100-149/1000\r\nETag: b\r\n", SF_OUTCOME_DISPUTED, 0, 0,
         "ETag"},
        {RANGE "Content-Range: bytes 100-149/999\r\nETag: b\r\n", SF_OUTCOME_FATAL, 0, 0, "999"},
        {RANGE "Content-Range: bytes 100-149/999\r\n", SF_OUTCOME_MISMATCH, 0, 0, "now has 999"},
        {WHOLE "ETag: b\r\n", SF_OUTCOME_MISMATCH, 0, 0, "ETag"},
        {WHOLE "Content-Type: text/html\r\n", SF_OUTCOME_PAGE, 0, 0, "HTML"},
        {"HTTP/1.1 416\r\n", SF_OUTCOME_MISMATCH, 0, 0, "416"},
        {"HTTP/1.1 302\r\n", SF_OUTCOME_REDIRECT, 0, 0, "302"},
        {"HTTP/1.1 403\r\n", SF_OUTCOME_REFUSED, 0, 0, "403"},
        {"HTTP/1.1 429\r\n", SF_OUTCOME_THROTTLED, 0, 0, "429"},
        {"HTTP/1.1 501\r\n", SF_OUTCOME_REFUSED, 0, 0, "501"},
        {"HTTP/1.1 502\r\n", SF_OUTCOME_RETRY, 0, 0, "502"},
    };
    const sf_question question = range_question();
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_reply reply = parse(cases[i].head);
        sf_failure failure = {0};
        sf_judgement got = sf_judge_head(&question, &reply, 1, &failure);
        expect(got.outcome == cases[i].outcome && got.skip_bytes == cases[i].skip_bytes &&
                   got.body_bytes == cases[i].body_bytes,
               "%s", cases[i].head);
        assert_contains(failure.text, cases[i].message);
        assert_int_equal(got.facts.bytes, 1000);
        assert_int_equal(got.facts.pin.validator.tag, sf_etag_version("a"));
    }
}

static void a_probe_pins_the_file_and_shrinks_to_it(void **state)
{
    (void)state;
    const sf_question probe = {.kind = SF_REQUEST_PROBE, .bytes = 512, .request_bytes = 512};
    sf_reply reply = parse(RANGE "Content-Range: bytes 0-49/50\r\nETag: a\r\n");
    sf_failure failure;
    sf_judgement got = sf_judge_head(&probe, &reply, 1, &failure);
    assert_true(got.facts.pinned && got.facts.bytes == 50 && got.request_bytes == 50);
    assert_int_equal(got.facts.version, sf_etag_version("a"));

    reply = parse("HTTP/1.1 416\r\n");
    got = sf_judge_head(&probe, &reply, 1, &failure);
    assert_true(got.outcome == SF_OUTCOME_BODY && got.facts.pinned && got.request_bytes == 0);
}

static void replies_reveal_the_servers_habits(void **state)
{
    (void)state;
    sf_question question = range_question();
    sf_reply whole = parse(WHOLE);
    sf_reply range = parse(RANGE "Content-Range: bytes 100-149/1000\r\n");
    sf_failure failure;
    assert_false(sf_judge_head(&question, &range, 1, &failure).facts.server.needs_curl);
    question.whole_replies = 2;
    question.facts.server.has_sent_range = true;
    assert_int_equal(sf_judge_head(&question, &whole, 1, &failure).outcome, SF_OUTCOME_RETRY);
    question.facts.server.has_sent_range = false;
    question.facts = sf_judge_head(&question, &whole, 1, &failure).facts;
    assert_true(question.facts.server.ignores_range && question.facts.server.needs_curl);
    assert_false(sf_judge_head(&question, &range, 1, &failure).facts.server.ignores_range);

    question.resolves = true;
    sf_judgement got = sf_judge_head(&question, &whole, 1, &failure);
    assert_true(got.outcome == SF_OUTCOME_AGAIN && got.facts.server.is_not_redirected);
}

static void a_short_body_is_a_fault_unless_the_size_was_unknown(void **state)
{
    (void)state;
    sf_reply reply = parse("HTTP/1.1 200\r\n");
    sf_question question = range_question();
    sf_failure failure;
    assert_int_equal(sf_judge_short_body(&question, &reply, 1, &failure).outcome, SF_OUTCOME_RETRY);

    question = (sf_question){.kind = SF_REQUEST_ALL, .request_bytes = SF_UNKNOWN, .received = 70};
    for (int is_pipe = 0; is_pipe <= 1; is_pipe++) {
        question.is_pipe = is_pipe;
        sf_judgement got = sf_judge_short_body(&question, &reply, 1, &failure);
        assert_true(got.outcome == SF_OUTCOME_BODY && got.request_bytes == 70);
        assert_int_equal(got.facts.pinned, !is_pipe);
    }
    question.is_skipping = true;
    assert_int_equal(sf_judge_short_body(&question, &reply, 1, &failure).outcome, SF_OUTCOME_RETRY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_head_has_its_outcome),
        cmocka_unit_test(a_probe_pins_the_file_and_shrinks_to_it),
        cmocka_unit_test(replies_reveal_the_servers_habits),
        cmocka_unit_test(a_short_body_is_a_fault_unless_the_size_was_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
