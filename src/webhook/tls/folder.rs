//! Certificates from files: generated if there are none, and reloaded when they change.

use std::{
    fmt::Display,
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{AUTHORITY, CERTIFICATE, KEY, Tls, authority};

const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// Nothing renews a generated certificate: the CA's key is never written down.
const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
/// Polling the content sees through kubelet's symlink swaps, which file events do not.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub(crate) struct CertificateError {
    path: PathBuf,
    cause: String,
}

fn at<E: Display>(path: &Path) -> impl Fn(E) -> CertificateError {
    move |cause| CertificateError { path: path.to_owned(), cause: cause.to_string() }
}

/// Files that are read together.
pub(crate) enum Files {
    /// `ca.crt` is read only where Lanyard tells the API server what to trust.
    Identity {
        folder: PathBuf,
        with_bundle: bool,
    },
    ClientAuthorities(PathBuf),
}

type Contents = Result<Vec<Vec<u8>>, CertificateError>;

impl Files {
    /// Generates a certificate for loopback and `hosts`, only if none of the three files exists.
    pub(crate) fn generate_if_absent(
        folder: &Path,
        hosts: &[String],
    ) -> Result<(), CertificateError> {
        if [CERTIFICATE, KEY, AUTHORITY]
            .iter()
            .any(|file| folder.join(file).symlink_metadata().is_ok())
        {
            return Ok(());
        }
        let mut names = Vec::from(LOOPBACK_NAMES.map(str::to_owned));
        names.extend(hosts.iter().filter(|host| !LOOPBACK_NAMES.contains(&host.as_str())).cloned());
        let now = jiff::Timestamp::now().as_second();
        let signer = authority::new_authority(now, LIFETIME).map_err(at(folder))?;
        let leaf = authority::issue(&signer, names, now, LIFETIME).map_err(at(folder))?;
        fs::create_dir_all(folder).map_err(at(folder))?;
        for (file, pem, mode) in [
            (KEY, leaf.key, 0o600),
            (CERTIFICATE, leaf.certificate, 0o644),
            (AUTHORITY, signer.certificate, 0o644),
        ] {
            let path = folder.join(file);
            let created =
                fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&path);
            created.and_then(|mut file| file.write_all(pem.as_bytes())).map_err(at(&path))?;
        }
        tracing::info!(folder = %folder.display(), "generated a CA and a certificate");
        Ok(())
    }

    /// Loads them now, and whenever they change for as long as `tls` lasts.
    pub(crate) fn follow(self, tls: &Arc<Tls>) -> Result<(), CertificateError> {
        let mut handled = self.read();
        self.install(&handled, tls)?;
        let (tls, mut previous) = (Arc::downgrade(tls), handled.clone());
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                let Some(tls) = tls.upgrade() else { return };
                let contents = self.read();
                // Reads can straddle a swap or a write, so the content must be seen twice.
                let is_settled = std::mem::replace(&mut previous, contents.clone()) == contents;
                if is_settled && contents != handled {
                    match self.install(&contents, &tls) {
                        Ok(()) => tracing::info!("reloaded certificates"),
                        Err(cause) => tracing::error!(
                            cause = cause.to_string(),
                            "cannot reload certificates; the old ones stay"
                        ),
                    }
                    handled = contents;
                }
            }
        });
        Ok(())
    }

    fn read(&self) -> Contents {
        let paths = match self {
            Self::Identity { folder, with_bundle } => {
                let files = [CERTIFICATE, KEY].into_iter().chain(with_bundle.then_some(AUTHORITY));
                files.map(|file| folder.join(file)).collect()
            }
            Self::ClientAuthorities(path) => vec![path.clone()],
        };
        paths.iter().map(|path| fs::read(path).map_err(at(path))).collect()
    }

    fn install(&self, contents: &Contents, tls: &Tls) -> Result<(), CertificateError> {
        let contents = contents.as_ref().map_err(Clone::clone)?;
        match self {
            Self::Identity { folder, .. } => tls
                .set_identity(&contents[0], &contents[1], contents.get(2).map(Vec::as_slice))
                .map_err(|(file, cause)| at(&folder.join(file))(cause)),
            Self::ClientAuthorities(path) => {
                tls.set_client_authorities(&contents[0]).map_err(at(path))
            }
        }
    }
}
