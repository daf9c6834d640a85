//! `orchctl login`, `logout` and `credential`: a sign-in through an identity provider, which kubectl shares.

mod callback;
mod credential;
mod place;
mod saved;
mod sign_in;
mod sign_out;

pub(crate) use self::credential::Credential;
pub(crate) use self::place::login_file_of;
pub(crate) use self::saved::LoginFile;
pub(crate) use self::sign_in::Login;
pub(crate) use self::sign_out::Logout;
