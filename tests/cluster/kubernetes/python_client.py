"""Calls all that orch serves of what Kubernetes' Python client knows. python.rs sets the cluster up."""

from kubernetes import client, config, dynamic, stream, watch

NAMESPACE = "default"


def refusal(call, *arguments):
    try:
        call(*arguments)
    except client.ApiException as error:
        return error.status
    raise AssertionError(f"{call.__name__} was allowed")


def first_event(call, *arguments):
    return next(watch.Watch().stream(call, *arguments, timeout_seconds=10))["object"]


def documents():
    assert client.VersionApi().get_code().major == "1"
    assert client.CoreApi().get_api_versions().versions == ["v1"]
    assert "orch.dev" in [group.name for group in client.ApisApi().get_api_versions().groups]
    for group in client.AuthenticationApi(), client.AuthorizationApi():
        assert group.get_api_group().preferred_version.version == "v1"
    for version in client.CoreV1Api(), client.AuthenticationV1Api(), client.AuthorizationV1Api():
        assert version.get_api_resources().resources
    assert client.CustomObjectsApi().get_api_resources("orch.dev", "v1").resources


def pods():
    core = client.CoreV1Api()
    found = {pod.status.phase: pod for pod in core.list_pod_for_all_namespaces().items}
    assert found["Succeeded"].status.container_statuses[0].state.terminated.exit_code == 0
    name = found["Running"].metadata.name
    assert core.list_namespaced_pod(NAMESPACE, limit=1).metadata._continue
    assert core.read_namespaced_pod(name, NAMESPACE).spec.containers[0].name == "main"
    assert core.read_namespaced_pod_status(name, NAMESPACE).status.container_statuses[0].state.running
    assert first_event(core.list_namespaced_pod, NAMESPACE).spec.node_name == "node-0"
    assert "started" in core.read_namespaced_pod_log(name, NAMESPACE, tail_lines=5)
    run = client.CoreV1Api(client.ApiClient()).connect_get_namespaced_pod_exec
    assert stream.stream(run, name, NAMESPACE, command=["echo", "hello"], stdout=True, stderr=True) == "hello\n"


def stored_kinds():
    core, metadata = client.CoreV1Api(), client.V1ObjectMeta(name="made")
    about = client.V1ObjectReference(kind="Job", name="web")
    for kind, place, body in [
        ("config_map", [NAMESPACE], client.V1ConfigMap(metadata=metadata, data={"a": "b"})),
        ("secret", [NAMESPACE], client.V1Secret(metadata=metadata, string_data={"a": "b"})),
        ("event", [NAMESPACE], client.CoreV1Event(metadata=metadata, involved_object=about, reason="Made")),
        ("namespace", [], client.V1Namespace(metadata=metadata)),
    ]:
        suffix = f"namespaced_{kind}" if place else kind
        create, read, replace, patch, list_them, delete = (
            getattr(core, f"{verb}_{suffix}") for verb in ["create", "read", "replace", "patch", "list", "delete"]
        )
        assert create(*place, body).metadata.uid
        assert refusal(create, *place, body) == 409
        assert patch("made", *place, {"metadata": {"labels": {"a": "b"}}}).metadata.labels == {"a": "b"}
        assert replace("made", *place, read("made", *place)).metadata.labels == {"a": "b"}
        assert len(list_them(*place, label_selector="a=b").items) == 1
        assert not place or getattr(core, f"list_{kind}_for_all_namespaces")().items
        assert first_event(list_them, *place).metadata.name
        delete("made", *place)
        assert refusal(read, "absent", *place) == 404
    assert core.read_namespace_status(NAMESPACE).status.phase == "Active"

    large = client.V1ConfigMap(metadata=metadata, data={"a": "x" * (24 << 20)})
    assert refusal(core.create_namespaced_config_map, NAMESPACE, large) == 413


def reviews():
    authorization = client.AuthorizationV1Api()
    asked = {"spec": {"resourceAttributes": {"verb": "list", "resource": "pods"}}}
    access = authorization.create_self_subject_access_review(asked)
    assert access.status.allowed and access.spec.resource_attributes.verb == "list"
    assert authorization.create_self_subject_rules_review({"spec": {"namespace": NAMESPACE}}).status.resource_rules
    who = client.AuthenticationV1Api().create_self_subject_review(client.V1SelfSubjectReview())
    assert who.status.user_info.username == "admin"


def own_kinds():
    job, custom = ("orch.dev", "v1", NAMESPACE, "jobs", "web"), client.CustomObjectsApi()
    assert custom.get_namespaced_custom_object_status(*job)["status"]["running"] == 1
    assert custom.patch_namespaced_custom_object(*job, {"metadata": {"labels": {"a": "b"}}})["metadata"]["labels"]
    assert custom.patch_namespaced_custom_object_scale(*job, {"spec": {"replicas": 2}})["spec"]["replicas"] == 2
    resources = dynamic.DynamicClient(client.ApiClient()).resources
    for version, kind in [("orch.dev/v1", "Job"), ("v1", "Pod")]:
        assert resources.get(api_version=version, kind=kind).get(namespace=NAMESPACE).items


config.load_kube_config()
for calls in documents, pods, stored_kinds, reviews, own_kinds:
    calls()
print("all calls were answered")
