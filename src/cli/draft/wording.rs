//! What the name and the description of a field say about it.

use std::sync::LazyLock;

use heck::ToSnakeCase;
use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Secret,
    ConfigMap,
}

impl Kind {
    pub(super) const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
        }
    }
}

/// A regular expression that ignores case. `KIND` in it stands for either kind's name.
struct Phrase(Regex);

impl Phrase {
    #[expect(clippy::expect_used, reason = "the patterns are literals, and tests use each")]
    fn new(pattern: &str) -> Self {
        let pattern = pattern.replace("KIND", r"`?(?<kind>secret|config[ _]?map)s?\b`?");
        Self(Regex::new(&format!("(?i-u){pattern}")).expect("a valid pattern"))
    }

    fn kind_in(&self, text: &str) -> Option<Kind> {
        let is_secret = self.0.captures(text)?.name("kind")?.as_str().starts_with(['s', 'S']);
        Some(if is_secret { Kind::Secret } else { Kind::ConfigMap })
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

macro_rules! phrase {
    ($($part:literal),+) => {{
        static PHRASE: LazyLock<Phrase> = LazyLock::new(|| Phrase::new(concat!($($part),+)));
        &*PHRASE
    }};
}

/// `caSecretKeyRef` as `ca secret key ref`.
fn words(name: &str) -> String {
    name.to_snake_case().replace('_', " ")
}

/// The first sentence, on one line. Later ones tend to be about other things.
pub(super) fn summary(description: &str) -> String {
    let mut sentence = Vec::new();
    for word in description.split_whitespace() {
        sentence.push(word);
        if word.ends_with('.') && !["e.g.", "i.e."].iter().any(|short| word.ends_with(short)) {
            break;
        }
    }
    sentence.join(" ")
}

/// For an object: `passwordSecretKeyRef` is a Secret, and `secretStoreRef` is not.
pub(super) fn kind_of_object(name: &str) -> Option<Kind> {
    phrase!(r"\bKIND( (key|to|target|name|ref|reference|selector|source)s?)*$")
        .kind_in(&words(name))
}

/// For a string: `secretName` and `caSecret` are Secrets, and `secretKey` is not.
pub(super) fn kind_of_string(name: &str) -> Option<Kind> {
    phrase!(r"\bKIND( (name|ref|reference)s?)*$").kind_in(&words(name))
}

/// Whether a string such as `clientSecret` holds a name for sure, and not the secret itself.
pub(super) fn holds_a_name(name: &str, description: &str) -> bool {
    phrase!(r"( (name|ref|reference)s?|\bsecrets|\b(pull|existing|tls) secret)$")
        .is_in(&words(name))
        || phrase!(
            r"\b(names? of|refer\w* to|kubernetes|k8s|existing)( [\w'/.-]+){0,5} `?secrets?\b",
            r"|\bsecrets?`? (name|object|resource|contain|hold|stor|with|that|which|where|of type)"
        )
        .is_in(&summary(description))
}

/// Whether such a string is, by its name or because its description is about something else, more
/// likely the secret itself.
pub(super) fn holds_a_value(name: &str, description: &str) -> bool {
    let usual = phrase!(r"(^|(client|api|app|key|shared|signing|webhook|hmac|jwt|cookie) )secret$");
    !description.is_empty() || usual.is_in(&words(name))
}

/// "The name of the Secret with the login."
pub(super) fn kind_named(description: &str) -> Option<Kind> {
    let summary = summary(description);
    let is_of_key = phrase!(r"\b(key|field|entry|file|store|class|engine|manager)s?\b[\w ]*\bKIND")
        .is_in(&summary)
        || phrase!(r"\bKIND ?(key|field|store|provider|engine|manager)").is_in(&summary);
    let named =
        phrase!(r"\bnames? of (the |an? )?((kubernetes|k8s|existing|referenced|tls) )*KIND");
    named.kind_in(&summary).filter(|_| !is_of_key)
}

/// "A reference to a key in a Secret", but not "the vault to sync secrets with".
pub(super) fn kind_referred_to(description: &str) -> Option<Kind> {
    let summary = summary(description);
    let other = phrase!(r"\bKIND ?(store|provider|engine|manager)");
    let referred = phrase!(r"(^|\b(an?|the|of|to|in|kubernetes|k8s|tls|existing) )KIND");
    referred.kind_in(&summary).filter(|_| !other.is_in(&summary))
}

/// Anywhere in the text, and spelt as a kind.
pub(super) fn mentions(description: &str, kind: Kind) -> bool {
    description
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| word.strip_suffix('s').unwrap_or(word) == kind.as_str())
}

/// For a field beside the name of a Secret: whether it names one of its keys.
pub(super) fn names_a_key(name: &str, description: &str) -> bool {
    let (words, summary) = (words(name), summary(description));
    let by_name = phrase!(r"\bkey( name)?$").is_in(&words)
        && (summary.is_empty() || phrase!(r"\bkey\b").is_in(&summary));
    let by_description =
        phrase!(r"\b(name of|key)\b[\w ]{0,40} (in|within|inside) (the|this|that|a) (\w+ )?KIND");
    name == "key" || by_name || by_description.is_in(&summary)
}

/// Whether the operator seems to write the object.
pub(super) fn is_written(name: &str, description: &str) -> bool {
    let summary = summary(description);
    // "If empty, one will be created" is about an object that the field does not name.
    let is_fallback = phrase!(r"\b(if|when|unless|otherwise)\b").is_in(&summary);
    let says_so = phrase!(
        r"\b(will|should|to) be (\w+ly )?(created|written|stored|saved|populated|generated|managed)",
        r"|\bwill be used to store|\b(secret|map|object|resource) to (create|write|generate)\b",
        r"|\b(which|where) to (write|store|save)|\bwill (create|write|store)\b"
    );
    phrase!(r"^(write|output|generated|destination|target)\b").is_in(&words(name))
        || says_so.is_in(&summary) && !is_fallback
}
