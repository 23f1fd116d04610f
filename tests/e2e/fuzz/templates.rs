//! Templates.

use agentflow_template::{Allowance, Piece, Template, from_json};
use serde_json::Value;

use super::{Verdict, fuzz, same};

const CASES: &str = include_str!("../../../operator/template/src/tests/jinja2.jsonl");
/// Only the context has it, and no filter changes it.
const MARK: &str = "☃";

fn render(input: &[u8], context: &Value) -> Verdict {
    let Some(source) = str::from_utf8(input).ok().filter(|it| !it.contains(MARK)) else {
        return Ok("no text".into());
    };
    let rendered = Template::compile(source).and_then(|template| {
        let _analysed = (template.sketches(), template.references());
        template.render_within(Allowance::SCANT, from_json(context))
    });
    match rendered {
        Ok(pieces) => {
            let is_code = |piece: &Piece| matches!(piece, Piece::Code(code) if code.contains(MARK));
            same(
                "a value has become code",
                &(pieces.iter().any(is_code) && !source.contains("raw")),
                &false,
            )?;
            Ok("rendered".into())
        }
        Err(error) if error.message.contains("engine failed") => Err(error.message),
        Err(error) => Ok(error.message),
    }
}

#[test]
fn a_template_renders_or_says_why_not_and_keeps_values_apart() {
    let mut lines = CASES.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut context = lines.next().unwrap();
    context["s"] = format!("alpha {MARK} beta").into();
    fuzz(lines.map(|case| case[0].as_str().unwrap().into()).collect(), 3000, |input| render(input, &context));
}
