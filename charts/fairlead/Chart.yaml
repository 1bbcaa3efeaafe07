apiVersion: v2
name: fairlead
description: Ships a release safely to one Kubernetes cluster or a thousand
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
