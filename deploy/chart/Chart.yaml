apiVersion: v2
name: stepwind
description: A fleet of recorders for AI agent sandboxes, behind one address
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
