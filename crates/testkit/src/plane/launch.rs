//! The command lines and credentials of a control plane's programs.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
    path::Path,
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::{Scratch, real::RealNode};

/// Leaves out the controllers that need a real node or a cloud.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace,\
                           serviceaccount,serviceaccount-token,clusterrole-aggregation,ttl-after-finished,pvc-protection,\
                           endpoint,endpointslice";

#[derive(Debug)]
pub(super) struct Credentials {
    authority: String,
    token: String,
}

impl Credentials {
    /// Makes new keys and a token, and writes the files that the API server reads.
    pub(super) fn create(scratch: &Scratch, server: Ipv4Addr) -> io::Result<Self> {
        // kubeadm's curve. The default, P-384, makes each handshake many times slower.
        let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
        let certificates = || {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(DnType::CommonName, "fairlead-testkit");
            let authority = CertifiedIssuer::self_signed(params, new_key()?)?;
            let key = new_key()?;
            let serving = CertificateParams::new([server.to_string()])?.signed_by(&key, &authority)?;
            Ok::<_, rcgen::Error>((authority.pem(), serving.pem(), key, new_key()?))
        };
        let (authority, serving, serving_key, accounts_key) = certificates().map_err(io::Error::other)?;
        let token = uuid::Uuid::new_v4().to_string();
        scratch.write("authority.crt", &authority)?;
        scratch.write("serving.crt", serving)?;
        scratch.write("serving.key", serving_key.serialize_pem())?;
        scratch.write("accounts.key", accounts_key.serialize_pem())?;
        scratch.write("accounts.pub", accounts_key.public_key_pem())?;
        scratch.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?;
        Ok(Self { authority, token })
    }

    pub(super) fn kubeconfig(&self, server: &str) -> Value {
        let authority = BASE64_STANDARD.encode(&self.authority);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin" } }],
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority-data": authority } }],
            "users": [{ "name": "admin", "user": { "token": self.token } }],
        })
    }
}

/// Raises `GOGC`, because a short-lived server spends much of its CPU time collecting garbage.
fn go_program(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("GOGC", "300");
    command
}

pub(super) fn etcd(program: &Path, scratch: &Scratch, client_port: u16, peer_port: u16) -> Command {
    let client = format!("http://127.0.0.1:{client_port}");
    let peer = format!("http://127.0.0.1:{peer_port}");
    let mut command = go_program(program);
    command.arg("--data-dir").arg(scratch.path("etcd")).arg("--unsafe-no-fsync");
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.arg(format!("--initial-cluster=default={peer}"));
    // etcd 3.4 will not start on Arm without this.
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

pub(super) fn api_server(
    program: &Path,
    scratch: &Scratch,
    address: SocketAddrV4,
    etcd_port: u16,
    node: Option<&RealNode>,
) -> Command {
    let mut command = go_program(program);
    command.args([
        format!("--bind-address={}", address.ip()),
        format!("--advertise-address={}", address.ip()),
        format!("--secure-port={}", address.port()),
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
    ]);
    command.args([
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
    ]);
    match node {
        Some(node) => command.args([
            "--disable-admission-plugins=TaintNodesByCondition",
            "--kubelet-preferred-address-types=InternalIP",
            &format!("--service-cluster-ip-range={}", node.service_range()),
        ]),
        None => command.args([
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--service-cluster-ip-range=10.96.0.0/16",
        ]),
    };
    for (flag, file) in [
        ("--cert-dir", ""),
        ("--tls-cert-file", "serving.crt"),
        ("--tls-private-key-file", "serving.key"),
        ("--service-account-signing-key-file", "accounts.key"),
        ("--service-account-key-file", "accounts.pub"),
        ("--token-auth-file", "tokens.csv"),
    ] {
        command.arg(flag).arg(scratch.path(file));
    }
    command
}

pub(super) fn controller_manager(
    program: &Path,
    scratch: &Scratch,
    kubeconfig: &Path,
    node: Option<&RealNode>,
) -> Command {
    let mut command = go_program(program);
    command.arg("--kubeconfig").arg(kubeconfig).args(["--controllers", CONTROLLERS]);
    if node.is_some() {
        // A Pod's token volume needs the ConfigMap kube-root-ca.crt.
        command
            .arg("--controllers=root-ca-cert-publisher")
            .arg("--root-ca-file")
            .arg(scratch.path("authority.crt"));
    }
    command.arg("--service-account-private-key-file").arg(scratch.path("accounts.key"));
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400"]);
    command
}
