//! Kyverno's dialect.

use serde_json::{Value as Json, json};

use super::secrets::{new_key, openssl};
use super::{budget, evaluate};
use crate::cel::{Activation, Env, Type, Value};

fn run(source: &str) -> Result<Json, String> {
    let object = json!({"a": 1, "digest": format!("sha256:{}", "0f".repeat(32))});
    evaluate(&Env::new().with_kyverno_dialect(), source, &object, &mut budget())
}

#[test]
fn an_image_reference_has_dockers_defaults() {
    let digest = run("object.digest").unwrap();
    for (reference, parts) in [
        ("'nginx'", json!(["index.docker.io", "library/nginx", "latest", "", "latest", false])),
        ("'docker.io/a:1'", json!(["index.docker.io", "library/a", "1", "", "1", false])),
        ("'team/a:V1'", json!(["index.docker.io", "team/a", "V1", "", "V1", false])),
        ("'localhost/a'", json!(["localhost", "a", "latest", "", "latest", false])),
        ("'host:5000/a/b'", json!(["host:5000", "a/b", "latest", "", "latest", false])),
        ("'r.io/a:1@' + object.digest", json!(["r.io", "a", "", digest, digest, true])),
    ] {
        let all = "[i.registry(), i.repository(), i.tag(), i.digest(), i.identifier(), i.containsDigest()]";
        assert_eq!(run(&format!("cel.bind(i, image({reference}), {all})")), Ok(parts));
    }
    for bad in ["", "Nginx", "a:", "a b", "a@sha256:0f", "r.io/", "r.io:x/a", "a:b:c"] {
        assert_eq!(run(&format!("isImage('{bad}')")), Ok(json!(false)), "{bad}");
        assert_eq!(run(&format!("image('{bad}').tag()")), Err("invalid image reference".into()));
    }
}

#[test]
fn the_libraries_give_kyvernos_results() {
    for (source, expected) in [
        (
            "parseServiceAccount('system:serviceaccount:a:b')",
            json!({"Namespace": "a", "Name": "b"}),
        ),
        ("user.parseServiceAccount('alice').Name", json!("")),
        ("md5('abc')", json!("900150983cd24fb0d6963f7d28e17f72")),
        ("hash.sha1('abc')", json!("a9993e364706816aba3e25717850c26c9cd0d89d")),
        ("sha256('abc').substring(0, 8)", json!("ba7816bf")),
        (r#"json.unmarshal('{"a": [3]}').a[0] / 2.0"#, json!(1.5)),
        ("json.marshal({'b': 2.0, 'a': '<'})", json!(r#"{"a":"\u003c","b":2}"#)),
        (r"yaml.parse('a: [yes, 010, x]')", json!({"a": [true, 8.0, "x"]})),
        ("gzip.decompress(gzip.compress('é'))", json!("é")),
        ("listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v')", json!({"a": 1})),
        (
            "[math.greatest(1, 2.5, 2u), math.least([3, object.a]), math.abs(-2)]",
            json!([2.5, 1, 2]),
        ),
        (
            "[math.round(2.5), math.round(1.256, 2), math.sqrt(9), math.sign(0.0)]",
            json!([3.0, 1.26, 3.0, 0.0]),
        ),
        (
            "[math.bitAnd(6, 3), math.bitNot(1), math.bitShiftRight(-1, 63), math.bitShiftLeft(1, 200)]",
            json!([2, -2, 1, 0]),
        ),
        (r"regex.replace('a1b2c3', '([a-z])(\\d)', r'\2\\\1', 2)", json!(r"1\a2\bc3")),
        ("[regex.extract('a=1', '=(.)'), regex.extract('a=', '=(.*)')]", json!(["1", null])),
        (r"regex.replace('ab', '(?:a)(?P<n>b)()()()()()()()()()()', r'\1\9')", json!("b")),
        ("regex.extractAll('a1b22', '[0-9]+')", json!(["1", "22"])),
        ("time.toCron(timestamp('2024-03-03T14:05:00Z'))", json!("5 14 3 3 0")),
        ("time.toCron(timestamp('2024-03-03T14:05:00+02:00'))", json!("5 14 3 3 0")),
        (r"yaml.parse('a: b\n---\nc: d')", json!({"a": "b"})),
        (
            "time.truncate(timestamp('2024-03-03T14:05:00Z'), duration('168h'))",
            json!("2024-02-26T00:00:00Z"),
        ),
        (
            "[object.a.orValue(2), object.?b.orValue('c'), optional.of(1).orValue('c')]",
            json!([1, "c", 1]),
        ),
        ("cel.bind(b, object.b, has(object.b) ? b : 0)", json!(0)),
        ("[has(request.object), request.?object.?a.orValue(0)]", json!([true, 1])),
        ("json.encode({'a-b': 1}.`a-b`)", json!("1")),
        ("[request.object.a, exceptions.allowedImages]", json!([1, []])),
    ] {
        assert_eq!(run(source), Ok(expected), "{source}");
        assert!(
            evaluate(&Env::new(), source, &json!({"a": 1}), &mut budget()).is_err(),
            "{source}"
        );
    }
}

#[test]
fn includes_needs_no_dialect() {
    let source = "[[1, 2].includes(2), [1, 2].includes(3)]";
    assert_eq!(evaluate(&Env::new(), source, &json!({}), &mut budget()), Ok(json!([true, false])));
}

#[test]
fn x509_decode_has_gos_shapes() {
    let decode = |pem: String, source: &str| {
        let source = format!("cel.bind(c, x509.decode(object), {source})");
        evaluate(&Env::new().with_kyverno_dialect(), &source, &pem.into(), &mut budget())
    };
    let make = |key: &str, options: &str| {
        let shared = "req -key /dev/stdin -subj /O=shop/CN=web \
            -addext subjectAltName=DNS:a.test,IP:10.0.0.1";
        openssl(shared.split(' ').chain(options.split(' ')), key)
    };
    let key = new_key("RSA");
    let certificate = make(
        &key,
        "-x509 -days 2 -set_serial 7 -addext basicConstraints=CA:TRUE,pathlen:0 \
        -addext keyUsage=digitalSignature,keyCertSign -addext extendedKeyUsage=clientAuth \
        -addext nameConstraints=excluded;IP:10.0.0.0/255.0.0.0 \
        -addext authorityInfoAccess=OCSP;URI:http://o.test -addext certificatePolicies=1.2.3",
    );
    for (source, expected) in [
        (
            "[c.Issuer.CommonName, c.Issuer.Organization, c.Issuer.Country]",
            json!(["web", ["shop"], null]),
        ),
        ("[c.SerialNumber, c.PublicKey.E, c.PublicKey.N.size()]", json!([7.0, 65537.0, 617])),
        ("timestamp(c.NotAfter) - timestamp(c.NotBefore) >= duration('48h')", json!(true)),
        ("[c.DNSNames, c.IPAddresses, c.EmailAddresses]", json!([["a.test"], ["10.0.0.1"], null])),
        ("[c.IsCA, c.MaxPathLenZero, c.KeyUsage, c.ExtKeyUsage]", json!([true, true, 33.0, [2.0]])),
        ("c.ExcludedIPRanges", json!([{"IP": "10.0.0.0", "Mask": "/wAAAA=="}])),
        ("[c.OCSPServer, c.PolicyIdentifiers]", json!([["http://o.test"], [[1.0, 2.0, 3.0]]])),
    ] {
        assert_eq!(decode(certificate.clone(), source), Ok(expected), "{source}");
    }
    let asked = decode(make(&key, "-new"), "[c.Subject.CommonName, c.DNSNames]");
    assert_eq!(asked, Ok(json!(["web", ["a.test"]])));
    for other in [make(&new_key("ED25519"), "-x509"), key] {
        assert!(decode(other, "c").unwrap_err().ends_with("with an RSA key"));
    }
}

#[test]
fn errors_name_their_cause() {
    for (source, cause) in [
        ("cel.bind(b, object.b, b == 1)", "no such key: b"),
        ("object.b.orValue(1)", "no such key: b"),
        (r"regex.replace('a', 'a', r'\1')", "a backslash must precede"),
        ("regex.extract('ab', '(a)(b)')", "at most one capturing group"),
        ("math.greatest(1, 'a')", "no such overload"),
        ("yaml.parse('a: [')", "invalid YAML"),
        ("gzip.decompress(b'a')", "invalid gzip"),
        ("resource.Post('v1', 'pods', '', {})", "`resource.Post` is not supported"),
        ("globalContext.get('a')", "`globalContext.get` is not supported"),
        ("http.Client('').Get('a')", "`http.Client` is not supported"),
        ("[1].map(http, http.Get('a'))", "undeclared reference to 'Get'"),
        ("random()", "`random` is not supported"),
    ] {
        let error = run(source).unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn a_condition_of_unknown_type_must_turn_out_a_bool() {
    let mut env = Env::new().with_kyverno_dialect();
    env.declare("object", Type::Dyn);
    let program = env.compile("object.orValue(true)", &[Type::Bool]).unwrap();
    for (input, expected) in [(Value::Bool(false), Some(Some(false))), (Value::Int(1), None)] {
        let inputs = [input];
        let result = program.eval(&Activation::new(&env, &inputs), &mut budget());
        assert_eq!(result.ok().map(|value| value.as_bool()), expected);
    }
}
