// Package layerserver is the recorder's side of a gVisor sandbox's file system. It answers
// questions about the layer that the machine started with, takes its captures, and keeps the
// parts of its snapshots that describe files. It trusts nothing that the file system sends.
package layerserver
