//! Workloads in `shop`, and what Kubernetes' controllers make of them.

use serde_json::{Value, json};

use crate::support::{
    Cluster, object_path,
    objects::{self, namespace, with},
    wait_for,
};

/// With the controllers of all of these kinds. No pod runs.
pub(super) fn cluster() -> Cluster {
    let controllers = ["--controller=replicaset", "--controller=job", "--controller=cronjob"];
    let cluster = Cluster::launch(&controllers);
    cluster.install_lanyard_crds();
    cluster.create(&namespace("shop")).ok();
    cluster
}

pub(super) fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image, "imagePullPolicy": "Never"}]})
}

pub(super) fn pod(name: &str, image: &str) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(image)})
}

/// Its rollouts end without a ready pod.
pub(super) fn deployment(name: &str, image: &str) -> Value {
    let strategy = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
    let spec = json!({"strategy": strategy, "template": {"spec": pod_spec(image)}});
    with(objects::deployment(name, name), &json!({"spec": spec}))
}

pub(super) fn job(name: &str, image: &str) -> Value {
    let spec = with(pod_spec(image), &json!({"restartPolicy": "Never"}));
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}})
}

pub(super) fn cron_job(name: &str, image: &str) -> Value {
    let mut cron_job = with(job(name, image), &json!({"kind": "CronJob"}));
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": cron_job["spec"]});
    cron_job["spec"] = json!({"schedule": "@yearly", "jobTemplate": template});
    cron_job
}

/// Has the CronJob controller make up for a missed run, and returns that Job.
pub(super) fn run_now(cluster: &Cluster, cron_job: &Value) -> Value {
    let missed = json!({"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}});
    let merge = [("content-type", "application/merge-patch+json")];
    cluster.send("PATCH", &format!("{}/status", object_path(cron_job)), &merge, &missed).ok();
    let name = cron_job["metadata"]["name"].as_str().unwrap();
    wait_for("the Job", || of_app(cluster, "batch/v1", "Job", name).pop())
}

/// The objects of one kind that have this value in the label `app`.
pub(super) fn of_app(cluster: &Cluster, version: &str, kind: &str, app: &str) -> Vec<Value> {
    let kind = json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": "shop"}});
    let path = format!("{}?labelSelector=app={app}", crate::support::collection_path(&kind));
    let items = cluster.get_path(&path)["items"].as_array().unwrap().clone();
    items.into_iter().map(|item| with(item, &kind)).collect()
}

pub(super) fn pods(cluster: &Cluster, app: &str) -> Vec<Value> {
    of_app(cluster, "v1", "Pod", app)
}
