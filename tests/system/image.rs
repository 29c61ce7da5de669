//! The archive that `scripts/image.sh` makes. `install::on_node` runs it.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Lanyard, Ran, assert_contains, project_path, run};

fn build(binary: impl AsRef<Path>, reference: &str, archive: &Path) -> Ran {
    let mut script = Command::new(project_path("scripts/image.sh"));
    run(script.arg(binary.as_ref()).arg(reference).arg(archive), "")
}

#[test]
fn the_archive_is_what_docker_load_reads_and_is_reproducible() {
    let folder = TempDir::with_prefix("with space ").unwrap();
    let reference = "image.invalid:5000/team/lanyard:0.1.0";
    let archives = ["image.tar", "again.tar"].map(|name| folder.path().join(name));
    for archive in &archives {
        build(Lanyard::binary().get_program(), reference, archive).ok();
    }
    let call = |program, arguments: &[&str]| {
        run(Command::new(program).current_dir(&folder).args(arguments), "").ok()
    };
    call("cmp", &["image.tar", "again.tar"]);
    call("tar", &["-xf", "image.tar"]);
    let read = |name: &str| -> Value {
        serde_json::from_slice(&fs::read(folder.path().join(name)).unwrap()).unwrap()
    };

    let manifest = &read("manifest.json")[0];
    assert_eq!(manifest["RepoTags"], json!([reference]));
    let image = read(manifest["Config"].as_str().unwrap());
    let layer = manifest["Layers"][0].as_str().unwrap();
    let digest = format!("sha256:{}", &call("sha256sum", &[layer])[..64]);
    assert_eq!(image["rootfs"]["diff_ids"], json!([digest]));
    let settings = json!({
        "User": "65532:65532",
        "Env": ["PATH=/usr/local/bin"],
        "ExposedPorts": {"8080/tcp": {}, "8443/tcp": {}},
        "Entrypoint": ["/usr/local/bin/lanyard"],
        "Cmd": ["serve"],
    });
    assert_eq!(image["config"], settings);

    let listing = call("tar", &["-tf", layer]);
    let others = listing.lines().filter(|it| !it.ends_with('/') && !it.contains(".so"));
    let others: Vec<_> = others.collect();
    assert_eq!(others, ["./etc/ssl/certs/ca-certificates.crt", "./usr/local/bin/lanyard"]);
}

#[test]
fn a_mistaken_binary_or_name_makes_no_archive() {
    let folder = TempDir::new().unwrap();
    let archive = folder.path().join("image.tar");
    let lanyard = Path::new(Lanyard::binary().get_program()).to_owned();
    for (binary, reference, cause) in [
        (&project_path("README.md"), "lanyard:1", "does not run on this machine"),
        (&lanyard, "lanyard", "NAME:TAG"),
        (&lanyard, "image.invalid:5000/lanyard", "NAME:TAG"),
        (&lanyard, "Lanyard:1", "NAME:TAG"),
    ] {
        let refused = build(binary, reference, &archive);
        assert_ne!(refused.code, Some(0));
        assert_contains(&refused.stderr, cause);
        assert!(!archive.exists());
    }
}
