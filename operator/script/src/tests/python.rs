use proptest::prelude::*;

use super::{
    Case, assert_arithmetic, assert_outputs, assert_refused, config, hostile_value, pieces, run,
    with_hostile_values,
};
use crate::Language::Python;
use crate::assemble;

const TEXT: &[(&str, &str)] = &[
    ("print(§, §§, (§), [§][0], {§: §}[§], *[§])  # it's §", "§ §§ § § § §\n"),
    (r#"print('a§', "§'§", '''§'§''', """§"§""", u'§' "§")"#, "a§ §'§ §'§ §\"§ §§\n"),
    (r"print('\§', '\\§\\', r'\§\n', r'\'§', '\101§', '\N{BULLET}§')", "\\§ \\§\\ \\§\\n \\'§ A§ •§\n"),
    (r"print((b'a§' rb'\§').decode('utf-8', 'surrogateescape'))", "a§\\§\n"),
    (r#"print(f'§{1}{{§}}', rf'\§{2}', f"{§} {'a§'!s} {§ + '§':s} {f'{§}§'}")"#, "§1{§} \\§2 § a§ §§ §§\n"),
    (
        "print('§ %s' % 1, ('§' ' {}').format(2), f'§{3}%d' % 4, '%s' % §, '{}'.format(§))",
        "§ 1 § 2 §34 § §\n",
    ),
    ("print('a' + § + 'b', '=' * 2 + §, § + §, §[:], '§' * 2, 0 * §.count('a'))", "a§b ==§ §§ § §§ 0\n"),
    ("'''Doc.'''\nfrom __future__ import annotations\nprint(__doc__, §)", "Doc. §\n"),
    ("def f(a=§, *, b: str = §):\n    return a + b\nclass C: c = §\nprint(f(), C.c)", "§§ §\n"),
    ("f = lambda a=§: §\nif § == '§': a = b = §; a += §\nfor c in §, §: pass\nprint(f(), a, c)", "§ §§ §\n"),
    ("import sys\nsys.stdout.write(\n  §  # §\n  + §\n)", "§§"),
    ("from pathlib import Path\nprint(Path('a') / § == Path('a', §))", "True\n"),
];

#[test]
fn values_arrive_exactly() {
    assert_outputs(Python, &with_hostile_values(TEXT), "C");
}

#[test]
fn particular_values_work_in_particular_places() {
    let cases: &[Case<'_>] = &[
        ("print(§ ** 2, 1 -§, int(§), float(§))", b"-3", "9 4 -3 -3.0\n"),
        ("print(§ * 1)", b"000", "0\n"),
        ("print(f'{1:>§}', f'{1:>{§}}')", b"3", "  1   1\n"),
        ("print(§.format(1), § % (2,))", b"{}%d", "1%d {}2\n"),
        ("def f():\n  '§'\nprint(f.__doc__)", b"a'b", "a'b\n"),
        ("print([name for name in dir() if name[1] != '_'], §)", b"\0", "[] \0\n"),
    ];
    assert_outputs(Python, cases, "C");
}

#[test]
fn a_value_is_a_literal_in_a_pattern() {
    let template = "match 'x' + §:\n  case § | '§': print('no')\n  case 'x§': print(§)";
    assert_outputs(Python, &with_hostile_values(&[(template, "§\n")]), "C");
}

#[test]
fn arithmetic_takes_only_integers() {
    let places = [
        ("print(§ * 2)", "16\n"),
        ("print('-' * §)", "--------\n"),
        ("print(§ - 1)", "7\n"),
        ("print(-§)", "-8\n"),
        ("a = 16; print(a / §)", "2.0\n"),
        ("print(§ + 1)", "9\n"),
        ("print(1.5 + §)", "9.5\n"),
        ("print(§ % 3, 9 % §, § % §)", "2 1 0\n"),
        ("print(§ > -1, 8 == §)", "True True\n"),
        ("print((§) * 2, (§ + §) * 2)", "16 32\n"),
        ("print(§ + § * 2, 1 + § + §)", "24 17\n"),
        ("a = 2; a *= §; print(a, a | §)", "16 24\n"),
        ("print(f'{§ // 2}')", "4\n"),
    ];
    assert_arithmetic(Python, &places);
}

#[test]
fn unsafe_places_are_refused() {
    let names = [
        "import §",
        "from a import b, §",
        "def §(): pass",
        "def f(a, §): pass",
        "class §: pass",
        "a.§",
        "with a as §: pass",
        "f = lambda §: 1",
        "global §",
        "del §",
    ];
    let targets =
        ["§ = 1", "§ += 1", "a, §, b = c", "f(§=1)", "(§ := 1)", "for a, § in b: pass", "[1 for § in a]"];
    let places: &[(&str, &[&str])] = &[
        ("whole statement", &["§", "a = 1\n§ # b\n", "a; §", "if a: §", "(§)"]),
        ("needs a name", &names),
        ("called", &["§()", "a = (§)(1)", "@§\ndef f(): pass"]),
        ("target", &targets),
        ("part of a name", &["a§ = 1", "print(§a)", "print(1§)", "print(1.§)", "print(é§)"]),
        ("no operator", &["print('a' §)", "print(§ 'a')", "print(§ §)", "print(f() §)", "print(§.5)"]),
    ];
    assert_refused(Python, places);
}

#[test]
fn errors_keep_their_line() {
    let build = |template| assemble(Python, &pieces(template, b"\n\n")).unwrap();
    let output = run(Python, &[build("a = '''§'''\nb = §\n1 / 0"), build("a = §\n\n\n)")], "C");
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(errors.contains("\"<string>\", line 3") && errors.contains("\"<string>\", line 4"), "{errors}");
}

proptest! {
    #![proptest_config(config(20))]

    #[test]
    fn any_value_arrives(value in hostile_value(), nul in any::<bool>()) {
        let value = [&value[..], if nul { b"\0" } else { b"" }].concat();
        let cases: Vec<_> = TEXT.iter().map(|&(template, output)| (template, &value[..], output)).collect();
        assert_outputs(Python, &cases, "C.UTF-8");
    }
}
