//! Lanyard's own functions. Keys and certificates are made afresh, by rcgen and `openssl`.

use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value as Json, json};

use super::{budget, evaluate};
use crate::cel::{Activation, Env};

fn run(source: &str, object: &Json) -> Result<Json, String> {
    evaluate(&Env::new().with_secret_functions(), source, object, &mut budget())
}

pub(super) fn openssl<'w>(arguments: impl IntoIterator<Item = &'w str>, input: &str) -> String {
    let mut command = Command::new("openssl");
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("these tests need the openssl command");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(super) fn new_key(algorithm: &str) -> String {
    openssl(format!("genpkey -algorithm {algorithm}").split(' '), "")
}

fn self_signed(key: &str) -> String {
    openssl("req -x509 -key /dev/stdin -subj /CN=test".split(' '), key)
}

/// A leaf, its issuer, and another authority with the issuer's name.
fn chain() -> [String; 3] {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType,
    };
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test CA");
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let names = ["shop.example.com", "10.0.0.1", "2001:db8::1"].map(str::to_owned);
    let mut params = CertificateParams::new(names).unwrap();
    params.subject_alt_names.push(SanType::URI("spiffe://example.com/shop".try_into().unwrap()));
    params.subject_alt_names.push(SanType::Rfc822Name("ops@example.com".try_into().unwrap()));
    params.distinguished_name.push(DnType::CommonName, "shop");
    params.distinguished_name.push(DnType::OrganizationName, "Example");
    params.serial_number = Some(0xbeef.into());
    params.not_before = rcgen::date_time_ymd(2030, 1, 1);
    params.not_after = rcgen::date_time_ymd(2030, 4, 1);
    params.use_authority_key_identifier_extension = true;
    let issuer = authority();
    let leaf = params
        .signed_by(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(), &issuer)
        .unwrap();
    [leaf.pem(), issuer.pem(), authority().pem()]
}

#[test]
fn they_are_off_by_default() {
    for source in ["now()", "base64.decode('')", "isJSON('')", "certificate('')"] {
        let error = Env::new().compile(source, &[]).unwrap_err();
        assert!(error.message.starts_with("undeclared reference"), "{error}");
    }
}

#[test]
fn now_is_the_callers_clock() {
    let env = Env::new().with_secret_functions();
    let program = env.compile("now() + duration('1h')", &[]).unwrap();
    let activation = Activation::new(&env, &[]).with_now("2030-01-01T00:00:00.5Z".parse().unwrap());
    let value = program.eval(&activation, &mut budget()).unwrap();
    assert_eq!(value.to_json().unwrap(), "2030-01-01T01:00:00.5Z");
    assert_eq!(run("now()", &Json::Null).unwrap_err(), "now() is not available here");
}

#[test]
fn base64_and_json() {
    for source in [
        r"base64.encode('hi') == 'aGk=' && base64.encode(b'\xff') == '/w=='",
        r"['aGk=', 'aGk', 'aG\nk=\n'].all(text, base64.decode(text) == b'hi')",
        "isBase64('') && !isBase64('a') && !isBase64('a b=')",
        r"isUTF8(b'hi') && !isUTF8(b'\xff')",
        r#"json('{"a": [1, 2.5, null], "a": [true], "b": {}}') == {'a': dyn([true]), 'b': dyn({})}"#,
        "json(b'[1, 2.5, 18446744073709551615]').map(n, type(n) == int) == [true, false, false]",
        "isJSON('null') && !isJSON('') && !isJSON('{} x')",
    ] {
        assert_eq!(run(source, &Json::Null), Ok(json!(true)), "{source}");
    }
}

#[test]
fn a_certificate_is_described() {
    let [leaf, issuer, _] = chain();
    let printed = openssl("x509 -noout -fingerprint -sha256".split(' '), &leaf);
    let fingerprint = printed.split_once('=').unwrap().1.trim().replace(':', "").to_lowercase();
    let object = json!(format!("subject=shop\n{leaf}{issuer}").replace('\n', "\r\n"));
    let expected = json!({
        "subject": {
            "commonName": "shop",
            "organizations": ["Example"],
            "organizationalUnits": [],
            "text": "CN=shop, O=Example",
        },
        "issuer": {
            "commonName": "Test CA",
            "organizations": [],
            "organizationalUnits": [],
            "text": "CN=Test CA",
        },
        "serialNumber": "beef",
        "fingerprint": fingerprint,
        "dnsNames": ["shop.example.com"],
        "ipAddresses": ["10.0.0.1", "2001:db8::1"],
        "emailAddresses": ["ops@example.com"],
        "uris": ["spiffe://example.com/shop"],
        "notBefore": "2030-01-01T00:00:00Z",
        "notAfter": "2030-04-01T00:00:00Z",
        "isCA": false,
        "isSelfIssued": false,
        "keyAlgorithm": "ECDSA",
        "keySize": 256,
    });
    assert_eq!(run("certificate(object)", &object), Ok(expected));
    let authorities = run("certificates(bytes(object)).map(c, c.isCA && c.isSelfIssued)", &object);
    assert_eq!(authorities, Ok(json!([false, true])));
    assert_eq!(
        run("pem(object).map(block, block.type)", &object),
        Ok(json!(["CERTIFICATE", "CERTIFICATE"]))
    );
    assert_eq!(run("certificate(object).expiry", &object).unwrap_err(), "undefined field 'expiry'");
}

#[test]
fn a_chain_is_in_order_when_each_certificate_is_followed_by_its_issuer() {
    let [leaf, issuer, namesake] = chain();
    let chains = json!([
        leaf,
        format!("{leaf}{issuer}"),
        format!("{issuer}{leaf}"),
        format!("{leaf}{namesake}"),
        ""
    ]);
    let ordered = run("object.map(chain, isOrderedChain(chain))", &chains);
    assert_eq!(ordered, Ok(json!([true, true, false, false, false])));
}

#[test]
fn a_key_of_any_kind_matches_its_own_certificate_only() {
    for (options, algorithm, size, traditional) in [
        ("RSA -pkeyopt rsa_keygen_bits:1023", "RSA", 1023, Some("PKCS1")),
        ("RSA -pkeyopt rsa_keygen_bits:2048", "RSA", 2048, Some("PKCS1")),
        ("EC -pkeyopt ec_paramgen_curve:P-256", "ECDSA", 256, Some("SEC1")),
        ("EC -pkeyopt ec_paramgen_curve:P-384", "ECDSA", 384, Some("SEC1")),
        ("EC -pkeyopt ec_paramgen_curve:P-521", "ECDSA", 521, Some("SEC1")),
        ("ED25519", "Ed25519", 256, None),
    ] {
        let key = new_key(options);
        let (own, other) = (self_signed(&key), self_signed(&new_key(options)));
        let converted =
            traditional.map(|encoding| (openssl(["pkey", "-traditional"], &key), encoding));
        for (key, encoding) in converted.into_iter().chain([(key, "PKCS8")]) {
            let object = json!({"key": key, "own": own, "other": other});
            let expected = json!({"algorithm": algorithm, "size": size, "encoding": encoding});
            assert_eq!(run("privateKey(object.key)", &object), Ok(expected));
            assert_eq!(run("certificate(object.own).keySize", &object), Ok(json!(size)));
            let pairs =
                run("[object.own, object.other].map(crt, isKeyPair(crt, object.key))", &object);
            assert_eq!(pairs, Ok(json!([true, false])), "{options} as {encoding}");
        }
    }
}

#[test]
fn a_curve_key_need_not_carry_its_public_half() {
    let key = new_key("EC -pkeyopt ec_paramgen_curve:P-256");
    let object = json!([self_signed(&key), openssl(["ec", "-no_public"], &key)]);
    assert_eq!(run("isKeyPair(object[0], object[1])", &object), Ok(json!(true)));
}

#[test]
fn an_encrypted_key_is_pem_but_not_a_usable_key() {
    let key = new_key("EC -pkeyopt ec_paramgen_curve:P-256");
    for command in ["pkey", "ec"] {
        let encrypted = json!(openssl([command, "-aes128", "-passout", "pass:test"], &key));
        assert_eq!(
            run("[isPEM(object), isPrivateKey(object)]", &encrypted),
            Ok(json!([true, false]))
        );
    }
}

#[test]
fn a_docker_config_shows_who_logs_in_where() {
    let auths = json!({
        "https://index.docker.io/v1/": {"auth": "YWRhOmh1bnRlcjI="},
        "registry.example.com:5000/team": {"username": "bob"},
    });
    let expected = json!({
        "registries": ["index.docker.io", "registry.example.com:5000"],
        "auths": {
            "https://index.docker.io/v1/": {
                "host": "index.docker.io",
                "username": "ada",
                "hasPassword": true,
            },
            "registry.example.com:5000/team": {
                "host": "registry.example.com:5000",
                "username": "bob",
                "hasPassword": false,
            },
        },
    });
    for config in [json!({"auths": auths}), auths] {
        assert_eq!(run("dockerConfig(object)", &json!(config.to_string())).as_ref(), Ok(&expected));
    }
}

fn token(claims: &str) -> Json {
    json!(
        [r#"{"alg":"HS256"}"#, claims, "signature"]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
            .join(".")
    )
}

#[test]
fn a_jwt_shows_its_claims() {
    let token = token(r#"{"sub":"ada","exp":1893456000}"#);
    let expected = json!({
        "header": {"alg": "HS256"},
        "claims": {"sub": "ada", "exp": 1_893_456_000},
        "expiresAt": "2030-01-01T00:00:00Z",
    });
    assert_eq!(run("jwt(object)", &token), Ok(expected));
    assert_eq!(run("has(jwt(object).issuedAt)", &token), Ok(json!(false)));
}

#[test]
fn a_parser_fails_without_quoting_where_its_predicate_is_false() {
    let block =
        |label: &str| json!(format!("-----BEGIN {label}-----\nhunter22\n-----END {label}-----"));
    for (parser, predicate, input, error) in [
        ("base64.decode", "isBase64", json!("hunter2!"), "invalid base64"),
        ("json", "isJSON", json!("[hunter2]"), "invalid JSON at line 1, column 2"),
        ("json", "isJSON", json!(" ".repeat(1 << 20) + "1"), "input is larger than 1 MiB"),
        ("pem", "isPEM", json!("hunter2"), "no PEM block found"),
        ("pem", "isPEM", json!("-----BEGIN hunter2-----\n"), "PEM block 1 is malformed"),
        ("certificate", "isCertificate", block("hunter2"), "no certificate found"),
        ("certificates", "isCertificate", block("CERTIFICATE"), "certificate 1 is malformed"),
        ("privateKey", "isPrivateKey", block("CERTIFICATE"), "no private key found"),
        (
            "privateKey",
            "isPrivateKey",
            block("PRIVATE KEY"),
            "the private key is malformed, encrypted or of an unknown kind",
        ),
        (
            "dockerConfig",
            "isDockerConfig",
            json!(r#"{"hunter2": 1}"#),
            "invalid Docker config: an entry is not an object",
        ),
        (
            "dockerConfig",
            "isDockerConfig",
            json!(r#"{"a": {"auth": "aHVudGVyMg=="}}"#),
            "invalid Docker config: auth is not username:password",
        ),
        ("jwt", "isJWT", json!("hunter2"), "invalid JWT: it does not have three parts"),
        ("jwt", "isJWT", token(r#"{"exp":"hunter2"}"#), "invalid JWT: exp is not a time"),
    ] {
        assert_eq!(run(&format!("{parser}(object)"), &input).unwrap_err(), error);
        assert_eq!(run(&format!("{predicate}(object)"), &input), Ok(json!(false)), "{error}");
    }
}

#[test]
fn a_predicate_does_not_hide_running_out_of_cost() {
    let [leaf, ..] = chain();
    let error = run("lists.range(99).all(n, isCertificate(object))", &json!(leaf.repeat(500)));
    assert_eq!(error.unwrap_err(), "operation cancelled: actual cost limit exceeded");
}
