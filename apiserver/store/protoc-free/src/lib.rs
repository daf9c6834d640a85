//! The part of `tonic-prost-build` that etcd-client's build script calls, on a protobuf compiler written in Rust.
//!
//! The published crate runs `protoc`. The workspace patches this one in, so that cargo and a C compiler are enough.

use std::{io, path::Path};

use proc_macro2::TokenStream;

pub fn configure() -> Builder {
    Builder { server: true }
}

pub struct Builder {
    server: bool,
}

impl Builder {
    pub fn build_server(self, server: bool) -> Self {
        Self { server }
    }

    /// Writes one Rust file for each protobuf package into `OUT_DIR`.
    pub fn compile_protos<P: AsRef<Path>>(self, files: &[P], includes: &[P]) -> io::Result<()> {
        let descriptors = protox::compile(files, includes).map_err(io::Error::other)?;
        prost_build::Config::new()
            .disable_comments(["."])
            .service_generator(Box::new(self))
            .compile_fds(descriptors)
    }
}

impl prost_build::ServiceGenerator for Builder {
    fn generate(&mut self, mut service: prost_build::Service, output: &mut String) {
        let methods = service.methods.drain(..).map(Method).collect();
        let service = Service { service, methods };
        let mut generator = tonic_build::CodeGenBuilder::new();
        generator.emit_package(true).build_transport(false);
        output.push_str(&generator.generate_client(&service, "super").to_string());
        if self.server {
            output.push_str(&generator.generate_server(&service, "super").to_string());
        }
    }
}

struct Service {
    service: prost_build::Service,
    methods: Vec<Method>,
}

impl tonic_build::Service for Service {
    type Comment = String;
    type Method = Method;

    fn name(&self) -> &str {
        &self.service.name
    }
    fn package(&self) -> &str {
        &self.service.package
    }
    fn identifier(&self) -> &str {
        &self.service.proto_name
    }
    fn methods(&self) -> &[Method] {
        &self.methods
    }
    fn comment(&self) -> &[String] {
        &[]
    }
}

struct Method(prost_build::Method);

impl tonic_build::Method for Method {
    type Comment = String;

    fn name(&self) -> &str {
        &self.0.name
    }
    fn identifier(&self) -> &str {
        &self.0.proto_name
    }
    fn codec_path(&self) -> &str {
        "tonic_prost::ProstCodec"
    }
    fn client_streaming(&self) -> bool {
        self.0.client_streaming
    }
    fn server_streaming(&self) -> bool {
        self.0.server_streaming
    }
    fn comment(&self) -> &[String] {
        &[]
    }
    fn request_response_name(&self, module: &str, _well_known_types: bool) -> (TokenStream, TokenStream) {
        let path = |name: &str| {
            format!("{module}::{name}")
                .parse()
                .expect("prost names types by valid paths")
        };
        (path(&self.0.input_type), path(&self.0.output_type))
    }
}
