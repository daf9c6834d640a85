//! Signed JSON web tokens (RFC 7519) and the public keys that check them (RFC 7517).
//!
//! The jsonwebtoken and openidconnect crates would each bring a second set of cryptography. What the claims must say is
//! for the caller to check.

mod key;
mod token;

pub use key::{Jwk, KeySet};
pub use token::{Header, Jwt, JwtError, encode};
