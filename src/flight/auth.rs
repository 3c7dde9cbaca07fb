//! Finds whose token each call carries, before anything else looks at the call.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::error::{Error, Result};
use crate::session::Session;

const SHORTEST_TOKEN: usize = 16;

/// By the token's hash, so that the time of a lookup tells nothing of a token.
#[derive(Debug, Clone, Default)]
pub(super) struct Tokens(Arc<HashMap<[u8; 32], Arc<Session>>>);

impl Tokens {
    pub(super) fn add(&mut self, token: &str, session: Session) -> Result<()> {
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Invalid(format!(
                "a token needs at least {SHORTEST_TOKEN} ASCII characters, and no space"
            )));
        }
        match Arc::make_mut(&mut self.0).insert(Sha256::digest(token).into(), Arc::new(session)) {
            Some(_) => Err(Error::Invalid("one token is given twice".to_owned())),
            None => Ok(()),
        }
    }
}

impl Interceptor for Tokens {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let hash = token(&request).map(|token| <[u8; 32]>::from(Sha256::digest(token)));
        let session = hash.and_then(|hash| self.0.get(&hash)).ok_or_else(refusal)?;
        request.extensions_mut().insert(Arc::clone(session));
        Ok(request)
    }
}

/// A bearer token, or the password of a tool that has only a user and a password.
pub(super) fn token<T>(request: &Request<T>) -> Option<String> {
    let header = request.metadata().get("authorization")?.to_str().ok()?;
    let (scheme, value) = header.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().to_owned()),
        "basic" => {
            let pair = BASE64_STANDARD_NO_PAD.decode(value.trim_end_matches('=')).ok()?;
            Some(String::from_utf8(pair).ok()?.split_once(':')?.1.to_owned())
        }
        _ => None,
    }
}

/// The session of the call's token.
pub(super) fn caller<T>(request: &Request<T>) -> Result<Arc<Session>, Status> {
    request.extensions().get().cloned().ok_or_else(refusal)
}

pub(super) fn refusal() -> Status {
    Status::unauthenticated("the token is missing or wrong; send `authorization: Bearer TOKEN`")
}
