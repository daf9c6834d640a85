use crate::Namespace;
use crate::definition::KindStruct;
use crate::kinds::prelude::*;

object! {
    /// Something that happened to an object. Events are removed after an hour.
    pub struct Event {
        pub involved_object: ObjectReference,
        pub r#type: EventType,
        /// One word, for programs.
        pub reason: String,
        /// A sentence, for people.
        pub message: String,
        pub source: EventSource,
        /// How often it happened.
        pub count: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub first_timestamp: Option<Time>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_timestamp: Option<Time>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Uid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    #[default]
    Normal,
    Warning,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct EventSource {
    pub component: String,
}

impl Event {
    /// A warning about `object`. `id` makes its name unique.
    pub fn warning<R: KindStruct>(object: &R, reason: &str, message: String, source: &str, now: Time, id: Uid) -> Self {
        let ObjectMeta {
            name, namespace, uid, ..
        } = object.object_meta();
        let home = if namespace.is_empty() {
            Namespace::DEFAULT
        } else {
            namespace
        };
        let stem = name.get(..200).unwrap_or(name);
        Self {
            metadata: ObjectMeta::named(ObjectKey::new(home, &format!("{stem}.{}", id.short()))),
            involved_object: ObjectReference {
                api_version: R::OF_KIND.info().api_version.into(),
                kind: R::OF_KIND.info().name.into(),
                namespace: namespace.to_string(),
                name: name.to_string(),
                uid: *uid,
            },
            r#type: EventType::Warning,
            reason: reason.into(),
            message,
            source: EventSource {
                component: source.into(),
            },
            count: 1,
            first_timestamp: Some(now.whole_seconds()),
            last_timestamp: Some(now.whole_seconds()),
            ..Self::default()
        }
    }
}

impl Definition for Event {
    fn cells(&self, _: Time) -> Vec<String> {
        let object = format!(
            "{}/{}",
            self.involved_object.kind.to_lowercase(),
            self.involved_object.name
        );
        vec![
            format!("{:?}", self.r#type),
            self.reason.clone(),
            object,
            self.message.clone(),
            self.source.component.clone(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        let ObjectReference {
            api_version,
            kind,
            namespace,
            name,
            uid,
        } = &self.involved_object;
        let uid = uid.to_string();
        let r#type = format!("{:?}", self.r#type);
        [name, namespace, kind, api_version, &uid, &self.reason, &r#type]
            .map(Text::from)
            .into()
    }
}
