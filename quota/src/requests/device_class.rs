//! Which DRA device classes and drivers give GPUs.
//!
//! The config names some classes. Their drivers are the GPU drivers, and every other class that selects one of those
//! counts too. So a site's own class `large.example.com` with `device.driver == 'gpu.nvidia.com'` needs no setting.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::core::DEVICE_CLASSES;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, Reader};
use serde::Deserialize;

use super::resource_names::{DEVICE_CLASS_PREFIX, GPU_DEVICE_CLASSES, MIG_CLASS};
use super::settings::GpuSettings;

/// A DeviceClass.
pub struct DeviceClass {
    /// The driver that a selector asks for by `device.driver == '…'`.
    driver: Option<String>,
    selects_slices: bool,
    extended_resource: Option<String>,
}

impl Projection for DeviceClass {
    const RESOURCE: Resource = DEVICE_CLASSES;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            selectors: Vec<Selector>,
            extended_resource_name: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Selector {
            cel: Cel,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Cel {
            expression: String,
        }

        let spec: Spec = object.spec()?;
        let words = spec
            .selectors
            .iter()
            .flat_map(|selector| selector.cel.expression.split_whitespace());
        let cel = words.collect::<String>().replace('"', "'");
        let driver = cel
            .split_once("device.driver=='")
            .and_then(|(_, rest)| rest.split_once('\''));
        Ok(Self {
            driver: driver.map(|(driver, _)| driver.into()),
            selects_slices: cel.contains(".type=='mig'"),
            extended_resource: spec.extended_resource_name,
        })
    }
}

/// The classes that give GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuClasses {
    pub classes: BTreeMap<String, GpuClass>,
    pub drivers: BTreeSet<String>,
    /// The class behind each `extendedResourceName`.
    pub resources: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuClass {
    pub driver: String,
    pub has_slices: bool,
}

impl GpuClasses {
    /// The classes that `settings` name, before any DeviceClass is known. Most are named after their driver.
    pub fn named_in(settings: &GpuSettings) -> Self {
        let mut all = Self::default();
        for pattern in settings
            .gpu_device_classes
            .iter()
            .filter(|pattern| pattern.prefix().is_none())
        {
            let name = pattern.as_str();
            let known = GPU_DEVICE_CLASSES.iter().find(|(class, _)| *class == name);
            all.add(name, known.map_or(name, |(_, driver)| driver), false);
        }
        all
    }

    /// The same with the stored DeviceClasses.
    pub fn new(settings: &GpuSettings, read: Reader) -> Self {
        let mut all = Self::named_in(settings);
        let mut stored = read.list::<DeviceClass>("").unwrap_or_default();
        // The named classes come first, since their drivers decide about the others.
        stored.sort_by_key(|(name, _)| !settings.names_class(name));
        for (name, class) in stored {
            let driver = class.driver.as_deref().unwrap_or(all.driver_of(name)).to_owned();
            if settings.names_class(name) || all.drivers.contains(&driver) {
                all.add(name, &driver, class.selects_slices);
                all.resources
                    .extend(class.extended_resource.clone().map(|resource| (resource, name.into())));
            }
        }
        all
    }

    fn add(&mut self, name: &str, driver: &str, selects_slices: bool) {
        let class = GpuClass {
            driver: driver.into(),
            has_slices: selects_slices || name == MIG_CLASS,
        };
        self.classes.insert(name.into(), class);
        self.drivers.insert(driver.into());
    }

    pub fn driver_of<'a>(&'a self, class: &'a str) -> &'a str {
        self.classes.get(class).map_or(class, |class| &class.driver)
    }

    pub fn has_slices(&self, class: &str) -> bool {
        self.classes.get(class).is_some_and(|class| class.has_slices)
    }

    /// The class of the devices that a container resource asks for, if it is one that DRA serves.
    pub fn behind<'a>(&'a self, resource: &'a str) -> Option<&'a str> {
        resource
            .strip_prefix(DEVICE_CLASS_PREFIX)
            .or_else(|| self.resources.get(resource).map(String::as_str))
    }
}
