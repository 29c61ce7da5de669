//! Why Lanyard cannot start.

use std::{io, net::SocketAddr, path::PathBuf};

use crate::{cluster, manifest, webhook::tls::CertificateError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Document(#[from] manifest::Error),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{0}")]
    System(&'static str),
    #[error("{0}")]
    Usage(String),
}
