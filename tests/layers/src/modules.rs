//! Reads a crate's modules, and finds the file that a path in one of them leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    defined: BTreeSet<String>,
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// What it imports for itself or names in its code. To pass a name on with `pub use` is not to depend on it.
    mentioned: BTreeSet<Segments>,
    /// The types that it adds methods to.
    extended: Vec<Segments>,
}

/// A crate's modules by their paths, without those for tests.
#[derive(Default)]
pub(crate) struct Modules(BTreeMap<Segments, Module>);

enum Target {
    Module(Segments),
    ItemIn(Segments),
}

impl Modules {
    pub(crate) fn read(root: &Path) -> anyhow::Result<Self> {
        let mut modules = Self::default();
        modules.add_file(Vec::new(), root, root.parent().unwrap_or(root))?;
        Ok(modules)
    }

    fn add_file(&mut self, path: Segments, file: &Path, folder: &Path) -> anyhow::Result<()> {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let parsed = syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?;
        self.add(path, &parsed.items, file, folder)
    }

    fn add(&mut self, path: Segments, items: &[Item], file: &Path, folder: &Path) -> anyhow::Result<()> {
        let mut module = Module {
            file: file.into(),
            ..Module::default()
        };
        for item in items.iter().filter(|item| !is_for_tests(item)) {
            match item {
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let folder = folder.join(&name);
                    let path = [path.as_slice(), &[name]].concat();
                    let beside = folder.with_extension("rs");
                    match &child.content {
                        Some((_, items)) => self.add(path, items, file, &folder)?,
                        None if beside.exists() => self.add_file(path, &beside, &folder)?,
                        None => self.add_file(path, &folder.join("mod.rs"), &folder)?,
                    }
                }
                Item::Use(import) => {
                    module.import(Vec::new(), &import.tree, matches!(import.vis, Visibility::Inherited))
                }
                _ => module.define(item),
            }
        }
        self.0.insert(path, module);
        Ok(())
    }

    /// Pairs of a file and one that it depends on.
    pub(crate) fn dependencies(&self) -> BTreeSet<(&Path, &Path)> {
        let mut pairs = BTreeSet::new();
        for (path, module) in &self.0 {
            let file_of = |segments: &Segments| match self.resolve(path, segments, &mut Vec::new())? {
                Target::ItemIn(home) => Some(self.0[&home].file.as_path()),
                Target::Module(_) => None,
            };
            let file = module.file.as_path();
            pairs.extend(module.mentioned.iter().filter_map(file_of).map(|other| (file, other)));
            // Methods are called without an import, so a type is taken to depend on every file that gives it some.
            pairs.extend(module.extended.iter().filter_map(file_of).map(|other| (other, file)));
        }
        pairs
    }

    fn resolve(&self, from: &Segments, segments: &[String], tried: &mut Vec<(Segments, String)>) -> Option<Target> {
        let mut here = from.clone();
        for segment in segments {
            match segment.as_str() {
                "crate" => here.clear(),
                "super" => _ = here.pop(),
                "self" => {}
                name => match self.look_up(&here, name, tried)? {
                    Target::Module(path) => here = path,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(here))
    }

    /// `tried` holds the look-ups that are under way, since imports may lead back to them.
    fn look_up(&self, path: &Segments, name: &str, tried: &mut Vec<(Segments, String)>) -> Option<Target> {
        let module = self.0.get(path)?;
        let child = [path.as_slice(), &[name.into()]].concat();
        if self.0.contains_key(&child) {
            return Some(Target::Module(child));
        }
        if module.defined.contains(name) {
            return Some(Target::ItemIn(path.clone()));
        }
        let question = (path.clone(), name.to_string());
        if tried.contains(&question) {
            return None;
        }
        tried.push(question);
        let target = match module.imported.get(name) {
            Some(segments) => self.resolve(path, segments, tried),
            None => module
                .globs
                .iter()
                .find_map(|glob| match self.resolve(path, glob, tried)? {
                    Target::Module(source) => self.look_up(&source, name, tried),
                    Target::ItemIn(_) => None,
                }),
        };
        tried.pop();
        target
    }
}

impl Module {
    fn import(&mut self, mut prefix: Segments, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                prefix.push(step.ident.to_string());
                return self.import(prefix, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(prefix.clone(), tree, is_private));
            }
            UseTree::Glob(_) => return self.globs.push(prefix),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            prefix.push(name.to_string());
        }
        if is_private {
            self.mentioned.insert(prefix.clone());
        }
        self.imported
            .insert(alias.or_else(|| prefix.last().cloned()).unwrap_or_default(), prefix);
    }

    fn define(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Macro(item) => item.ident.as_ref(),
            Item::Static(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        if let Item::Impl(block) = item
            && block.trait_.is_none()
            && let syn::Type::Path(extended) = &*block.self_ty
        {
            self.extended.push(
                extended
                    .path
                    .segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        self.scan(item.to_token_stream());
    }

    /// Works on tokens, so that it also sees into macros.
    fn scan(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if let (TokenTree::Ident(name), [keyword]) = (&token, path.as_slice())
                && ["struct", "enum"].contains(&keyword.as_str())
            {
                self.defined.insert(name.to_string());
            }
            if colons != 2 {
                self.mention(std::mem::take(&mut path));
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.mention(path);
    }

    fn mention(&mut self, path: Segments) {
        // A lone word in lower case is nearly always a variable or a field. A function has its import to show for it.
        if path.len() > 1 || path.iter().any(|name| name.starts_with(char::is_uppercase)) {
            self.mentioned.insert(path);
        }
    }
}

fn is_for_tests(item: &Item) -> bool {
    let attributes = match item {
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => return false,
    };
    attributes
        .iter()
        .any(|attribute| attribute.meta.to_token_stream().to_string() == "cfg (test)")
}
