//! `Debug` for the public types that hold closures or possibly secret objects. It prints only the type's name.

use std::fmt;

use crate::{
    Context, Controller, ControllerBuilder, FleetChanges, Handle, Keys, Launcher, Manager, ObjectEvents,
    Objects, Reader, Scan, Store, Tap, Tapped, Trigger, Waker,
    lifecycle::{Lifecycle, Pass},
    provider::Source,
    remote::RemoteChildren,
};

macro_rules! by_name {
    ($($name:ident $(<$($parameter:ident),*>)?),* $(,)?) => {$(
        impl $(<$($parameter),*>)? fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

by_name! {
    Context<K>, Controller, ControllerBuilder<S, K>, FleetChanges, Handle<K>, Keys, Launcher, Lifecycle<K, S>, Manager,
    ObjectEvents<V>, Objects<V>, Pass<K, S>, Reader<V>, RemoteChildren<C>, Scan, Source, Store<V>, Tap, Tapped,
    Trigger<V>, Waker,
}

#[cfg(feature = "webhooks")]
mod webhook {
    use std::fmt;

    use crate::webhook::{Admission, Conversion, Webhook, Webhooks};

    by_name! { Admission<K>, Conversion<K>, Webhook, Webhooks }
}
