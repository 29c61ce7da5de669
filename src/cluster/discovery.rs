//! Which kinds and namespaces the API server serves.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};

use super::{Client, Error, Resource, resource::version_path};
use crate::api::{TypeRef, type_checking::Served};

impl Client {
    /// `None` if the cluster does not serve this kind in this version.
    pub(crate) async fn discover(&self, kind: &TypeRef) -> Result<Option<Resource>, Error> {
        Ok(self
            .listable(&kind.api_version)
            .await?
            .into_iter()
            .find(|resource| resource.kind == *kind))
    }

    /// The kind in the most preferred version that has it.
    pub(crate) async fn discover_in_any_version(
        &self,
        kind: &TypeRef,
    ) -> Result<Option<Resource>, Error> {
        let versions = match kind.group() {
            "" => vec!["v1".to_owned()],
            group => {
                let group: Option<APIGroup> = self.get_path(&format!("/apis/{group}")).await?;
                group
                    .into_iter()
                    .flat_map(|group| group.versions)
                    .map(|version| version.group_version)
                    .collect()
            }
        };
        for version in versions {
            if let Some(resource) = self.discover(&TypeRef::new(&version, &kind.kind)).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Every `group/version`, with each group's preferred version first.
    pub(crate) async fn api_versions(&self) -> Result<Vec<String>, Error> {
        let groups: Option<APIGroupList> = self.get_path("/apis").await?;
        let versions =
            groups.into_iter().flat_map(|list| list.groups).flat_map(|group| group.versions);
        Ok(["v1".to_owned()]
            .into_iter()
            .chain(versions.map(|version| version.group_version))
            .collect())
    }

    /// The resources of one group, or of all for `*`. What cannot be read makes it incomplete.
    pub(crate) async fn served(&self, group: &str) -> Served {
        let Ok(versions) = self.api_versions().await else {
            return Served::default();
        };
        let mut served = Served { resources: Vec::new(), is_complete: true };
        for version in
            versions.iter().filter(|it| ["*", TypeRef::new(it, "").group()].contains(&group))
        {
            match self.get_path::<APIResourceList>(&version_path(version)).await {
                Ok(Some(list)) => {
                    let whole = list.resources.into_iter().filter(|it| !it.name.contains('/'));
                    served
                        .resources
                        .extend(whole.map(|it| (TypeRef::new(version, &it.kind), it.name)));
                }
                _ => served.is_complete = false,
            }
        }
        served
    }

    /// False if it cannot be told: a user who may list in a namespace need not be allowed to get it.
    pub(crate) async fn lacks_namespace(&self, name: &str) -> bool {
        matches!(self.get(&Resource::namespaces(), "", name).await, Ok(None))
    }

    /// The kinds in one `group/version` that can be listed.
    pub(crate) async fn listable(&self, api_version: &str) -> Result<Vec<Resource>, Error> {
        let served: Option<APIResourceList> = self.get_path(&version_path(api_version)).await?;
        let all = served.map(|list| list.resources).unwrap_or_default();
        let listable = all.iter().filter(|resource| {
            !resource.name.contains('/') && resource.verbs.iter().any(|verb| verb == "list")
        });
        let resources = listable.map(|found| Resource {
            kind: TypeRef::new(api_version, &found.kind),
            plural: found.name.clone(),
            short_names: found.short_names.clone().unwrap_or_default(),
            has_status: all
                .iter()
                .any(|other| other.name.strip_suffix("/status") == Some(&found.name)),
            namespaced: found.namespaced,
        });
        Ok(resources.collect())
    }
}
