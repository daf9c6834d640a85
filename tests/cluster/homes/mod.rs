//! Data stays where it is, until someone moves it or gives it up.
