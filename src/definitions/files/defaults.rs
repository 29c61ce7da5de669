//! The policies that load when no others are given, built into the binary.

macro_rules! policies {
    ($($file:literal),* $(,)?) => {
        &[$((concat!("<built in>/", $file), include_str!(concat!("../../../policies/", $file)))),*]
    };
}

/// Each file's name and content.
pub(super) const POLICIES: &[(&str, &str)] = policies![
    "docker-config.yaml",
    "encoded-twice.yaml",
    "expired-tokens.yaml",
    "json-files.yaml",
    "placeholder-values.yaml",
    "service-account-tokens.yaml",
    "tls-chain-order.yaml",
    "tls-expiry.yaml",
    "tls-format.yaml",
    "tls-key-pair.yaml",
    "tls-weak-key.yaml",
    "trailing-newline.yaml",
];

#[cfg(test)]
mod tests {
    use crate::definitions::search;

    #[test]
    fn every_default_policy_is_built_in() {
        let on_disk =
            search::find(&[concat!(env!("CARGO_MANIFEST_DIR"), "/policies").into()]).unwrap();
        let on_disk: Vec<_> =
            on_disk.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
        assert_eq!(on_disk, super::POLICIES.iter().map(|(_, text)| *text).collect::<Vec<_>>());
    }
}
