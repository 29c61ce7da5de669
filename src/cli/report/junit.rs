//! JUnit XML: one test case per object, which fails if the object is denied, and one per gap.

use std::{
    fmt::Display,
    io::{self, BufWriter, Stdout, Write},
};

use quick_xml::{
    escape::partial_escape,
    events::{BytesDecl, BytesEnd, BytesStart, BytesText, Event, attributes::Attribute},
    name::QName,
};

use super::{Entry, Gaps, Summary, Threshold, Writer, effect_name};
use crate::{cli::terminal::plain, policy::Effect};

/// A suite starts with its counts, so its cases wait in memory. Past this many, another one starts.
const CASES_PER_SUITE: usize = 5000;

pub(super) struct Junit {
    xml: quick_xml::Writer<BufWriter<Stdout>>,
    fail_on: Threshold,
    has_started: bool,
    suite: Suite,
}

#[derive(Default)]
struct Suite {
    cases: Vec<Event<'static>>,
    tests: usize,
    failures: usize,
    errors: usize,
}

impl Junit {
    pub(super) fn new(fail_on: Threshold) -> Self {
        let xml = quick_xml::Writer::new_with_indent(BufWriter::new(io::stdout()), ' ', 2);
        Self { xml, fail_on, has_started: false, suite: Suite::default() }
    }

    fn write_suite(&mut self, is_last: bool) -> io::Result<()> {
        let Suite { cases, tests, failures, errors } = std::mem::take(&mut self.suite);
        let attributes: [(_, &dyn Display); 4] =
            [("name", &"lanyard"), ("tests", &tests), ("failures", &failures), ("errors", &errors)];
        if !std::mem::replace(&mut self.has_started, true) {
            self.xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
            let known = if is_last { &attributes } else { &attributes[..1] };
            self.xml.write_event(Event::Start(tag("testsuites", known)))?;
        }
        element(tag("testsuite", &attributes), cases)
            .try_for_each(|event| self.xml.write_event(event))
    }
}

impl Writer for Junit {
    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        if self.suite.tests == CASES_PER_SUITE {
            self.write_suite(false)?;
        }
        let case = match &entry.location {
            Some(at) => tag(
                "testcase",
                &[
                    ("name", &entry.key),
                    ("classname", &at.file),
                    ("file", &at.file),
                    ("line", &at.line),
                ],
            ),
            None => tag("testcase", &[("name", &entry.key), ("classname", &entry.kind)]),
        };
        let lines = |denials: bool| {
            let findings = entry
                .verdict
                .findings
                .iter()
                .filter(|finding| matches!(finding.effect, Effect::Deny { .. }) == denials);
            let lines = findings.map(|finding| {
                format!("{}: {}", effect_name(finding.effect), escaped(&finding.message))
            });
            let text = lines.collect::<Vec<_>>().join("\n");
            (!text.is_empty()).then(|| Event::Text(BytesText::from_escaped(text)))
        };
        let mut content = Vec::new();
        if let Some(refusal) = entry.verdict.refusal() {
            self.suite.failures += 1;
            content.extend(element(
                tag("failure", &[("type", &refusal.reason), ("message", &refusal.message)]),
                lines(true),
            ));
        } else if self.fail_on == Threshold::Warning
            && let Some(warning) = entry.verdict.warnings().next()
        {
            self.suite.failures += 1;
            content
                .push(Event::Empty(tag("failure", &[("type", &"Warning"), ("message", &warning)])));
        }
        if let Some(others) = lines(false) {
            content.extend(element(tag("system-out", &[]), [others]));
        }
        self.suite.tests += 1;
        self.suite.cases.extend(element(case, content));
        Ok(())
    }

    fn finish(&mut self, _: &Summary, Gaps { errors, unread, .. }: &Gaps) -> io::Result<()> {
        for (outcome, causes) in [("error", errors), ("skipped", unread)] {
            for cause in causes {
                let case = tag("testcase", &[("name", cause), ("classname", &"lanyard")]);
                let outcome = Event::Empty(tag(outcome, &[("message", cause)]));
                self.suite.cases.extend(element(case, [outcome]));
            }
            self.suite.tests += causes.len();
        }
        self.suite.errors = errors.len();
        self.write_suite(true)?;
        self.xml.write_event(Event::End(BytesEnd::new("testsuites")))?;
        writeln!(self.xml.get_mut())?;
        self.xml.get_mut().flush()
    }
}

fn tag(name: &'static str, attributes: &[(&str, &dyn Display)]) -> BytesStart<'static> {
    let mut tag = BytesStart::new(name);
    for (key, value) in attributes {
        tag.push_attribute(Attribute { key: QName(key), value: escaped(value).into() });
    }
    tag
}

fn element(
    start: BytesStart<'static>,
    content: impl IntoIterator<Item = Event<'static>>,
) -> impl Iterator<Item = Event<'static>> {
    let end = Event::End(start.to_end().into_owned());
    [Event::Start(start)].into_iter().chain(content).chain([end])
}

/// Leaves apostrophes as they are, and replaces what XML cannot hold: control characters, and these two.
fn escaped(text: impl Display) -> String {
    let text = plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    partial_escape(text).replace('"', "&quot;")
}
