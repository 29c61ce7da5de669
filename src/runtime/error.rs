//! Why Lanyard cannot start.

use std::{io, net::SocketAddr};

use crate::{cluster, definitions::FileError, webhook::tls::CertificateError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    File(#[from] FileError),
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
