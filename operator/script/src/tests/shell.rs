use proptest::prelude::*;
use proptest::sample::select;

use super::{
    assert_arithmetic, assert_outputs, assert_refused, config, hostile_value, pieces, refusal, run,
    with_hostile_values,
};
use crate::Language::Shell;
use crate::assemble;

const TEXT: &[(&str, &str)] = &[
    ("printf '[%s]' § a§b§ §,§", "[§][a§b§][§,§]"),
    (r#"printf '[%s]' '§ $a §' "§ \$\"\q §" $'§\t§\n§\'' $"§""#, "[§ $a §][§ $\"\\q §][§\t§\n§'][§]"),
    (
        r#"a=1; printf '[%s]' \§ "\§" '\§' $'\§' $§ "$§" $a§ "$a§" \\§"#,
        r"[§][\§][\§][\§][$§][$§][1§][1§][\§]",
    ),
    ("printf '[%s]' $\\§ \"$\\§\" $\\\n§ \"$\\\n§\"", "[$§][$\\§][$§][$§]"),
    ("printf '[%s]' {§,x§} ~§ a#§ # it's §", "[§][x§][~§][a#§]"),
    ("cat <<END\n§\n\\§ $§ '§' \"§\" \\$ \\\" §\\\n§\nEND", "§\n\\§ $§ '§' \"§\" $ \\\" §§\n"),
    ("cat <<'END'\n$a `b` \\\\\n§\\§\nEND§\nEND", "$a `b` \\\\\n§\\§\nEND§\n"),
    ("cat <<-END\n\t§\n\t\t§\t\n\tEND", "§\n§\t\n"),
    ("cat <<- \"E D\"\n\t§\n\t\t$a§\n\tE D", "§\n$a§\n"),
    ("cat <<\\A - /dev/fd/3 3<<B'B' | cat\n$a§\nA\n$b§\nBB", "$a§\n$b§\n"),
    ("cat <<'END'\nit's\nEND\ncat <<< §", "it's\n§\n"),
    ("printf %s \"$(cat <<'END'\nit's ) §.\nEND\n)\"", "it's ) §."),
    (r#"printf %s "$(printf %s §.)" "`printf %s \"§\" '§' §.`""#, "§.§§§."),
    ("cat <(printf %s §)", "§"),
    (r#"printf '[%s]' ${u:-§} "${u:-§}" "${u-"§"}" ${u:-'§'} "${u:-'}§'}""#, "[§][§][§][§]['}§']"),
    (r#"unset v; : "${v:=§}"; printf %s "$v" "${v+§}""#, "§§"),
    (r#"a=x§y; printf '[%s]' "${a#x§}" "${a%'§'y}" "${a/x§/§z}" "${a/#x/§}""#, "[y][x][§zy][§§y]"),
    ("a=x§y; cat <<END\n${a#x§} ${a/#x/§} ${u:-§}\nEND", "y §§y §\n"),
    ("case x§ in x) ;; esac; case §. in z|§) ;; (§.) printf %s §;; esac", "§"),
    ("[[ §. == §. && §. =~ ^(§| )\\.$ && ! ab == a§ && ! ab =~ ^a§$ ]] && printf %s §", "§"),
    ("[[ x§ == !(§|y§) ]] && printf %s §", "§"),
    (r#"declare -A m=([k]=§); a=([1]=§); a+=(§); printf '[%s]' "${m[@]}" "${a[@]}""#, "[§][§][§]"),
    ("[ '§' = § ] && test -n §. && printf %s §", "§"),
    (r#"a=§; a+=§; b=(§ x§ [5]=§); b[1 + 1]=§; printf '[%s]' "$a" "${b[@]}""#, "[§§][§][x§][§][§]"),
    (r#"f() { local a=§ "b=§"; local -a c=(§); printf '[%s]' "$a" "$b" "${c[@]}"; }; f"#, "[§][§][§]"),
    ("A=§ printenv A; export B=§; printenv B", "§\n§\n"),
    (r#"declare -A m=([k§]=1); m[j§]=§; printf %s "${m[k§]}" "${m['j§']}" $((${m["k§"]} + 1))"#, "1§2"),
    (r#"declare -A m; m[k§]=1; printf %s "${!m[@]}""#, "k§"),
    (r#"unset m; declare -A m; for a in 1; do m[k§]=1; done; printf %s "${!m[@]}"; unset m"#, "k§"),
    (r#"for a in § §; do printf '[%s]' "$a"; done"#, "[§][§]"),
    ("function f { printf %s §; }; export -f f; bash -c f", "§"),
    (r#"printf -v a %s §; read -rp § b <<< c; printf %s "$a$b"; printf §%s x > /dev/null 2>&1 || :"#, "§c"),
    ("set -ua; IFS=a; command printf %s §; ! command -v -- x§", "§"),
    ("echo $(( $(printf %s § | wc -c) * 0 ))", "0\n"),
];

#[test]
fn values_arrive_exactly() {
    for locale in ["C", "C.UTF-8"] {
        assert_outputs(Shell, &with_hostile_values(TEXT), locale);
    }
}

#[test]
fn particular_values_work_in_particular_places() {
    let cases: &[super::Case<'_>] = &[
        ("echo a > §; cat < §; cat '§'", b"b *", "a\na\n"),
        ("expression=§; echo $(( expression ))", b"1+2", "3\n"),
        ("n=1; echo $((n-§)) $((§ ** 2)); s=abcd; echo ${s:§}", b"-2", "3 4\ncd\n"),
        ("echo $((1§)) $((10#§))", b"08", "108 8\n"),
        ("echo {1..§}; echo a 2>&1 >&§", b"2", "1 2\na\n"),
        ("shopt -s extglob\ncase 'a|b' in @(x|§)) echo y;; esac", b"a|b", "y\n"),
        ("a=$LINENO; : '§\n§' <<'A'\n§\n\nA\n: <<A\n§\n§\nA\necho $((LINENO - a))", b"\n\n", "9\n"),
        ("declare -A m=([a]=1 [§]=2); echo ${m[§]}", b"@", "2\n"),
        ("echo a # §", b"\0", "a\n"),
        ("coproc name { echo §; } > out; wait; cat out", b"a", "a\n"),
        ("exec 2> /dev/null\na=$(cat <<'END'\n§\nEND); echo $a §", b"b", "b b\n"),
    ];
    assert_outputs(Shell, cases, "C");
}

#[test]
fn arithmetic_takes_only_integers() {
    let places = [
        ("echo $(( § * 2 ))", "16\n"),
        ("echo \"$(( (1 << 2) + \"§\" ))\"", "12\n"),
        ("echo $[§]", "8\n"),
        ("(( a = § )); echo $a", "8\n"),
        ("for ((a = 0; a < §; a++)); do :; done; echo $a", "8\n"),
        ("let 'a = §+§'; echo $a", "16\n"),
        ("[[ § -eq 8 ]] && echo y", "y\n"),
        ("[[ ( 9 -gt \"§\" ) ]] && echo y", "y\n"),
        ("echo $(( ${u:-§} ))", "8\n"),
        ("cat <<END\n$((§))\nEND", "8\n"),
        ("echo `echo \\$((§))`", "8\n"),
        ("a[§]=x; echo ${!a[@]}", "8\n"),
        ("a=([§]=x); echo ${!a[@]}", "8\n"),
        ("declare -a a=([§]=x); echo ${!a[@]}", "8\n"),
        ("declare 'a[§]=x'; echo ${!a[@]}", "8\n"),
        ("a[8]=x; echo ${a[§]}", "x\n"),
        ("f() { local -A a; }; a[§]=x; echo ${!a[@]}", "8\n"),
        ("false && declare -A a; a[§]=x; echo ${!a[@]}", "8\n"),
        ("declare -A a; unset a; a[§]=x; echo ${!a[@]}", "8\n"),
        ("declare -A a | :; a[§]=x; echo ${!a[@]}", "8\n"),
        ("declare -A a; for b in 1 2; do a[§]=x; echo ${!a[@]}; unset a; done", "8\n8\n"),
        ("declare -A a; f() { a[§]=x; echo ${!a[@]}; }; g() { local -a a; f; }; g", "8\n"),
        ("declare -A a=([8]=x); unset 'a[§]'; echo ${#a[@]}", "0\n"),
        ("a[8]=x; [[ -v a[§] ]] && echo y", "y\n"),
        ("read 'a[§]' <<< x; echo ${!a[@]}", "8\n"),
        ("s=0123456789; echo ${s:§}", "89\n"),
        ("s=0123456789; echo ${s:1:§}", "12345678\n"),
        ("declare -i a=§; echo $a", "8\n"),
        ("f() { a+=§; }; declare -i a; f; echo $a", "8\n"),
        ("declare -i a; printf -v a %s §; echo $a", "8\n"),
        ("declare +x -i a=§; echo $a", "8\n"),
        ("[[ !(§ -eq 9) ]] && echo y", "y\n"),
        (": {a[§]}> out; echo ${!a[@]}", "8\n"),
        ("OPTIND=§; echo $OPTIND", "8\n"),
        ("echo {07..§}", "07 08\n"),
    ];
    assert_arithmetic(Shell, &places);
    assert!(refusal(Shell, "echo >&§", b"$(a)").message.contains("`>&n`"));
    assert!(refusal(Shell, "echo $((§))", b"9223372036854775808").message.contains("64-bit"));
}

#[test]
fn a_key_is_not_evaluated_when_its_array_turns_out_not_to_be_associative() {
    let undoings = [
        "m=(1); declare -A m",
        "readonly m=(1); declare -A m",
        "f() { unset m; m=(1); }; declare -A m; f",
        "declare -A m; eval 'unset m; m=(1)'",
        "declare -A m; name=m; unset $name",
    ];
    let uses =
        ["m[§]=x", "m+=([§]=x)", "echo ${m[§]}", "echo $((${m['§']} + 1))", "cat <<END\n${m[${u:-§}]}\nEND"];
    for (undoing, using) in undoings.into_iter().flat_map(|undoing| uses.map(|using| (undoing, using))) {
        let template = format!("{undoing}; {using}");
        let program = assemble(Shell, &pieces(&template, b"a[$(touch marker)]")).unwrap();
        let errors = String::from_utf8(run(Shell, &[program], "C").stderr).unwrap();
        let is_named = errors.contains("m is not an associative array") || errors.contains("readonly");
        assert!(is_named, "{template}: {errors}");
    }
    let list = assemble(Shell, &pieces("m=(1); declare -A m=([§]=x)", b"a[$(touch marker)]")).unwrap();
    assert!(String::from_utf8(run(Shell, &[list], "C").stderr).unwrap().contains("cannot convert"));
}

#[test]
fn unsafe_places_are_refused() {
    let command_words = [
        "§",
        "'§' a",
        "./bin/§",
        "A=1 §",
        "2>&1 §",
        "a | §",
        "a &&\n§",
        "! §",
        "time -p §",
        "command -p §",
        "exec -a b §",
        "builtin §",
        "if §; then :; fi",
        "{ §; }",
        "(§)",
        "echo $(§)",
        "echo \"`§`\"",
        "cat <(§)",
        "case a in a) §;; esac",
        "f() { §; }",
        "§() { :; }",
        "${u:-§}",
        "coproc a { §; }",
        "cat <<A\n$(§)\nA",
        "cat <<A\nA\n§",
        "for a do §; done",
        "./§=1",
    ];
    let names = [
        "§=1",
        "a§=1",
        "echo ${§}",
        "echo ${!§}",
        "echo ${#§}",
        "echo ${a§:-b}",
        "for § in a; do :; done",
        "export §",
        "local a§=1",
        "declare -n a=§",
        "declare -n a; a=§",
        "unset §",
        "read -r §",
        "read -ra§",
        "printf -v § a",
        "mapfile -t §",
        "getopts a §",
        "wait -p §",
        "[ -v § ]",
        "[[ -v § ]]",
    ];
    let deep = format!("echo {}§", "$(echo \"${a:-".repeat(100_000));
    let places: &[(&str, &[&str])] = &[
        ("command word", &command_words),
        ("name of a variable", &names),
        ("name of a function", &["function § { :; }"]),
        ("`eval`", &["eval §", "command \\eval echo '§'"]),
        ("`trap`", &["trap 'rm §' EXIT"]),
        ("evaluates", &["alias a=§", "compgen -W §"]),
        ("callback", &["mapfile -C § a"]),
        ("as code", &["PS4=§"]),
        ("delimiter", &["cat <<§", "cat <<'A§'"]),
        ("as a list", &["declare -a a=§", "a=(); declare a=§", "declare -a a='(§)'"]),
        ("option letters", &["declare -§ a", "printf -§ a"]),
        ("operator", &["[ § § ]"]),
        ("not arithmetic", &["((echo §); :)"]),
        ("nested", &[&deep]),
    ];
    assert_refused(Shell, places);
}

#[test]
fn nul_is_refused() {
    assert!(refusal(Shell, "echo §", b"a\0b").message.contains("nodes.<id>.artifacts.output_txt"));
    assert!(refusal(Shell, "echo § \0", b"").message.contains("NUL"));
}

#[test]
fn a_syntax_error_shows_no_value() {
    let program = assemble(Shell, &pieces("echo '§\n§'; )", b"secret")).unwrap();
    let errors = String::from_utf8(run(Shell, &[program], "C").stderr).unwrap();
    assert!(errors.contains("syntax error") && !errors.contains("secret"), "{errors}");
}

#[test]
fn a_large_value_is_not_exported() {
    let program = assemble(Shell, &pieces("cat <<< § | wc -c", &b"it's".repeat(1 << 18))).unwrap();
    let output = run(Shell, &[[b"set -a; ", &program[..]].concat()], "C.UTF-8");
    assert_eq!(output.stdout.trim_ascii_start(), b"1048577\n<next>\n");
}

#[test]
fn values_in_one_text_share_a_variable() {
    let lines = "- §\n".repeat(10_000);
    for template in
        [format!("cat <<A\n{lines}A"), format!("cat <<'A'\n{lines}A"), format!("printf %s \"{lines}\"")]
    {
        let program = String::from_utf8(assemble(Shell, &pieces(&template, b"a")).unwrap()).unwrap();
        assert_eq!(program.matches("='").count(), 2, "the text and the script");
        assert_outputs(Shell, &[(&template, b"a", &lines)], "C.UTF-8");
    }
}

/// Puts commands inside a construct that leaves their output as it is.
fn wrap(commands: &str, construct: usize, level: usize) -> String {
    let print = r#"printf %s "${out%.}""#;
    let escaped = || commands.replace('\\', r"\\").replace('`', r"\`");
    match construct {
        0 => format!("( {commands}\n)"),
        1 => format!("f{level}() {{ {commands}\n}}\nf{level}"),
        2 => format!("case a in a) {commands}\n;; esac"),
        3 => format!("out=\"${{u:-$( {commands}\nprintf .)}}\"\n{print}"),
        4 => format!("out=` {}\nprintf .`\n{print}", escaped()),
        5 => format!("cat <( {commands}\n)"),
        _ => format!("out=$(cat <<OUTER{level}\n$( {commands}\nprintf .)\nOUTER{level}\n)\n{print}"),
    }
}

fn nested_place() -> impl Strategy<Value = (String, &'static str)> {
    (select(TEXT), prop::collection::vec(0..7usize, 1..4)).prop_map(|((template, output), constructs)| {
        let wrap = |inner: String, (level, construct)| wrap(&inner, construct, level);
        (constructs.into_iter().enumerate().fold(template.to_owned(), wrap), output)
    })
}

proptest! {
    #![proptest_config(config(25))]

    #[test]
    fn any_value_arrives_in_nested_places(
        places in prop::collection::vec((nested_place(), hostile_value()), 1..20),
        locale in select(&["C", "C.UTF-8"][..]),
    ) {
        let cases: Vec<_> = places.iter().map(|((template, output), value)| (&**template, &**value, *output)).collect();
        assert_outputs(Shell, &cases, locale);
    }
}
