//! Hashes, and bytes as text.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use datafusion::common::exec_datafusion_err;
use sha2::Digest;

use super::Function;
use super::Param::{self, Bytes};
use super::call::Call;
use crate::googlesql::mistake::Planned;
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const HASHED: &[&[Param]] = &[&[Param::String], &[Bytes]];

pub(super) const FUNCTIONS: &[Function] = &[
    ("MD5", HASHED, hash::<md5::Md5>),
    ("SHA1", HASHED, hash::<sha1::Sha1>),
    ("SHA256", HASHED, hash::<sha2::Sha256>),
    ("SHA512", HASHED, hash::<sha2::Sha512>),
    ("TO_HEX", &[&[Bytes]], |call| {
        call.rows(Type::String, |row| Ok(hex::encode(row[0].bytes()).into()))
    }),
    ("TO_BASE64", &[&[Bytes]], |call| {
        call.rows(Type::String, |row| Ok(BASE64_STANDARD.encode(row[0].bytes()).into()))
    }),
    ("FROM_HEX", &[&[Param::String]], |call| {
        call.rows(Type::Bytes, |row| {
            let digits = ["0".repeat(row[0].text().len() % 2), row[0].text().to_owned()].concat();
            Ok(hex::decode(digits)
                .map_err(|error| exec_datafusion_err!("FROM_HEX: {error}"))?
                .into())
        })
    }),
    ("FROM_BASE64", &[&[Param::String]], |call| {
        call.rows(Type::Bytes, |row| {
            let decoded = BASE64_STANDARD_NO_PAD.decode(row[0].text().trim_end_matches('='));
            Ok(decoded.map_err(|error| exec_datafusion_err!("FROM_BASE64: {error}"))?.into())
        })
    }),
    ("GENERATE_UUID", &[&[]], |call| {
        call.volatile().rows(Type::String, |_| Ok(uuid::Uuid::new_v4().to_string().into()))
    }),
];

fn hash<D: Digest>(call: Call) -> Planned<Typed> {
    call.rows(Type::Bytes, |row| Ok(D::digest(row[0].bytes()).to_vec().into()))
}
