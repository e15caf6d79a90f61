//! Frames that compiled code has linked into the interpreter's list, as Nuitka's does.
//!
//! No eval function runs them, so anchors do not place them. They are taken out before the merge, and then put where the
//! machine code of their functions is. Their code objects are stubs, whose positions say nothing of the line.

use std::rc::Rc;

use protocol::record::PythonEntry;
use unwind::NativeFrame;
use walk::cpython::Version;

use crate::frame::Frame;
use crate::merge::Step;
use crate::module::AddressSpace;
use crate::runtime::Compiled;
use crate::sources::Span;

/// Where the one statement is in the function whose bytecode all stubs share.
const STUB_COLUMNS: (u32, u32) = (13, 66);

/// Whether a line table is like a stub's. Up to 3.9, that of every function of one line is.
pub fn may_be_stub(version: Version, table: &[u8], spans: &[Span], first_line: u32) -> bool {
    match version.0 {
        312.. => {
            spans
                .iter()
                .all(|span| span.end_line == first_line && span.columns.is_some_and(|(_, end)| end <= STUB_COLUMNS.1))
                && spans.iter().any(|span| span.columns == Some(STUB_COLUMNS))
                && spans.len() <= 4
        }
        // It is in the format of older versions, whose entries do not start with the top bit.
        311 => table.first().is_none_or(|byte| byte & 0x80 == 0),
        _ => table.is_empty(),
    }
}

/// Each with the number of interpreted frames above it.
pub struct Stubs(Vec<(usize, Rc<Frame>)>);

impl Stubs {
    /// Returns the other entries too. There is nothing if no stub is among them.
    pub fn take(
        entries: &[PythonEntry],
        stub: impl Fn(&PythonEntry) -> Option<Rc<Frame>>,
    ) -> Option<(Self, Vec<PythonEntry>)> {
        let (mut stubs, mut others, mut above) = (Vec::new(), Vec::new(), 0);
        for entry in entries {
            let is_frame = entry.kind == PythonEntry::FRAME;
            match is_frame.then(|| stub(entry)).flatten() {
                Some(frame) => stubs.push((above, frame)),
                None => {
                    above += usize::from(is_frame);
                    others.push(*entry);
                }
            }
        }
        (!stubs.is_empty()).then_some((Self(stubs), others))
    }

    pub fn put_back(self, steps: &mut Vec<Step>, native: &[NativeFrame], space: &AddressSpace) {
        let (old, mut above) = (std::mem::take(steps), 0);
        for stretch in old.chunk_by(|_, next| !matches!(next, Step::Python { .. })) {
            above += usize::from(matches!(stretch[0], Step::Python { .. }));
            let from = self.0.partition_point(|&(count, _)| count < above);
            let stubs = self.0[from..].iter().take_while(|&&(count, _)| count == above).map(|(_, frame)| frame);
            match &stubs.collect::<Vec<_>>()[..] {
                [] => steps.extend_from_slice(stretch),
                stubs => place(stretch.iter().map(|step| (step, role(step, native, space))).collect(), stubs, steps),
            }
        }
    }
}

fn role(step: &Step, native: &[NativeFrame], space: &AddressSpace) -> Option<Compiled> {
    let &Step::Native(index) = step else { return None };
    let address = native[index].address?.inside();
    let region = space.find(address)?;
    // The outermost frame is a program's entry, which runs before any of its Python.
    let caller = native.get(index + 1)?.address.map(|caller| caller.pc());
    let return_svma = caller.filter(|pc| region.extent.contains(pc)).map(|pc| region.svma(pc));
    region.module.compiled(region.svma(address), return_svma)
}

/// Puts each stub in the place of its body. A body need not have a frame, nor a frame a body of its own.
fn place(stretch: Vec<(&Step, Option<Compiled>)>, mut stubs: &[&Rc<Frame>], steps: &mut Vec<Step>) {
    let frames = |stubs: &[&Rc<Frame>]| stubs.iter().map(|&frame| Step::Frame(frame.clone())).collect::<Vec<_>>();
    let last_name = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let bodies = stretch.iter().filter(|(_, role)| matches!(role, Some(Compiled::Body(_)))).count();
    let has_names = stretch.iter().any(|(_, role)| matches!(role, Some(Compiled::Body(Some(_)))));
    // The outermost is likeliest to have no body that shows as one, since it may be a module's.
    let mut surplus = if has_names { 0 } else { stubs.len().saturating_sub(bodies) };
    let mut placed = None;
    for (step, role) in stretch {
        if role.is_some() {
            steps.extend(frames(stubs.split_off(..std::mem::take(&mut surplus)).unwrap_or_default()));
            placed.get_or_insert(steps.len());
        }
        let own = match role {
            Some(Compiled::Body(Some(name))) => {
                stubs.iter().position(|it| last_name(&it.function.name) == last_name(&name))
            }
            Some(Compiled::Body(None)) => (!stubs.is_empty()).then_some(0),
            _ => None,
        };
        match own.and_then(|own| stubs.split_off(..=own)) {
            Some(up_to_own) => {
                steps.extend(frames(up_to_own));
                placed = Some(steps.len());
            }
            None => steps.push(step.clone()),
        }
    }
    let at = placed.unwrap_or(steps.len());
    steps.splice(at..at, frames(stubs));
}

#[cfg(test)]
mod tests {
    use profile::Layer;

    use super::*;
    use crate::frame::Function;

    /// In `native`, `-` is foreign code, `r` the runtime, `?` a body without a name, and any other word a body's name.
    fn placed(native: &str, stubs: &str) -> String {
        let words: Vec<_> = native.split(' ').collect();
        let steps: Vec<_> = (0..words.len()).map(Step::Native).collect();
        let role = |word: &&str| match *word {
            "-" => None,
            "r" => Some(Compiled::Runtime),
            name => Some(Compiled::Body((name != "?").then(|| format!("geo.{name}")))),
        };
        let stub = |name| Rc::new(Frame::of(Function::new(format!("Grid.{name}"), Layer::Python)));
        let (stubs, mut result): (Vec<_>, _) = (stubs.split(' ').map(stub).collect(), Vec::new());
        place(steps.iter().zip(words.iter().map(role)).collect(), &stubs.iter().collect::<Vec<_>>(), &mut result);
        let word = |step: &Step| match step {
            Step::Native(index) => words[*index].to_owned(),
            Step::Frame(frame) => frame.function.name["Grid.".len()..].to_uppercase(),
            _ => unreachable!(),
        };
        result.iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn frames_stand_where_their_code_is() {
        assert_eq!(placed("- r a r b - r c r -", "a b c"), "- r A r B - r C r -");
        assert_eq!(placed("- r ? r ? - r ? r -", "a b c"), "- r A r B - r C r -");
    }

    #[test]
    fn a_body_may_lack_a_frame_and_a_frame_a_body() {
        assert_eq!(placed("r a r x r b r", "a b"), "r A r x r B r");
        assert_eq!(placed("r a r - r c", "a b c d"), "r A r - r B C D");
        assert_eq!(placed("r ? r ?", "a"), "r A r ?");
        assert_eq!(placed("- r - r ? r", "m a"), "- M r - r A r");
        assert_eq!(placed("- -", "a"), "- - A");
    }
}
