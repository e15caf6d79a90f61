use coresample_render::source::decode;

#[test]
fn lines_end_as_python_ends_them() {
    assert_eq!(decode(b"a\r\nb\rc\n\n\x0cd"), ["a", "b", "c", "", "d"]);
    assert!(decode(b"").is_empty());
}

#[test]
fn a_byte_order_mark_is_not_text() {
    assert_eq!(decode("\u{feff}é = 1\n".as_bytes()), ["é = 1"]);
    assert_eq!(decode(b"\xff\xfea\0\n\0\xe9\0"), ["a", "é"]);
}

#[test]
fn a_coding_cookie_chooses_the_encoding() {
    for (cookie, bytes, text) in [
        ("# -*- coding: latin-1 -*-", &b"\xe9"[..], "é"),
        ("#!/usr/bin/python\n# vim: set fileencoding=koi8_r :", b"\xd6", "ж"),
        ("# coding=cp932", b"\x93\xfa", "日"),
        ("# coding: iso8859_15", b"\xa4", "€"),
        ("# coding: utf-16", b"a", "a"),
        ("# coding: no-such-thing", b"\xe9", "\\xe9"),
        ("x = 1\n# coding: latin-1", b"\xe9", "\\xe9"),
        ("#\n#\n# coding: latin-1", b"\xe9", "\\xe9"),
    ] {
        assert_eq!(decode(&[cookie.as_bytes(), b"\n", bytes].concat()).last().unwrap(), text, "{cookie}");
    }
}

#[test]
fn tabs_reach_the_next_stop() {
    assert_eq!(decode("\tx\n日本\ty".as_bytes()), ["        x", "日本    y"]);
}

#[test]
fn stray_bytes_and_controls_are_spelt_out() {
    assert_eq!(decode(b"a\xff\0\x1b[2J\xe2\x80\xae"), ["a\\xff\\x00\\x1b[2J\\u202e"]);
}
