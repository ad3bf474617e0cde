from agora_service.api.pages.login import LIFETIME_S, Sessions


def test_a_cookie_outlasts_a_restart_but_not_its_time_or_a_new_token(database):
    cookie = Sessions("secret", database, lambda: 1000).open()
    assert "secret" not in cookie
    assert Sessions("secret", database, lambda: 999 + LIFETIME_S).is_open(cookie)
    assert not Sessions("secret", database, lambda: 1000 + LIFETIME_S).is_open(cookie)
    assert not Sessions("another", database, lambda: 1000).is_open(cookie)


def test_a_cookie_that_was_edited_or_closed_is_refused_by_every_replica(database):
    sessions = Sessions("secret", database)
    first, second, third = (sessions.open() for _ in range(3))
    for edited in ("", ".", "..", "secret", "é.é.é", f"9{first}", first[:-1], first.upper()):
        sessions.close(edited)
        assert not sessions.is_open(edited)
    sessions.close(first)
    sessions.close(second)
    for replica in (sessions, Sessions("secret", database)):
        assert [replica.is_open(cookie) for cookie in (first, second, third)] == [False, False, True]
