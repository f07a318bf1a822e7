// Package cluster keeps a fleet's membership, and who owns each session, in Kubernetes Leases.
//
// Each recorder renews one Lease, which also says where it is and how full. A session's Lease is never
// renewed. It names its recorder, and lasts as long as that one's Lease does. A gateway deletes the
// Lease of a recorder that has gone silent, and then those of its sessions.
package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	fleetLabel        = "stepwind/fleet"
	statusAnnotation  = "stepwind/recorder"
	sessionAnnotation = "stepwind/session"
	// callLimit bounds a request to the API server.
	callLimit = 5 * time.Second
)

type lease = coordination.Lease

// Cluster is one fleet's Leases.
type Cluster struct {
	fleet  string
	leases *gentype.ClientWithList[*lease, *coordination.LeaseList]
}

// Connect uses $KUBECONFIG, or else the pod's service account. It sends nothing yet.
func Connect(fleet string) (*Cluster, error) {
	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("a fleet needs Kubernetes: run this in a pod, or set $KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("find the Kubernetes API: %w", err)
	}
	namespace, _, err := source.Namespace()
	if err != nil {
		return nil, err
	}
	// The ready-made typed client would link every API group.
	scheme := runtime.NewScheme()
	if err := coordination.AddToScheme(scheme); err != nil {
		return nil, err
	}
	meta.AddToGroupVersion(scheme, meta.Unversioned)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &coordination.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS, config.UserAgent = -1, "stepwind" // a renewal must never wait behind claims
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{fleet, gentype.NewClientWithList("leases", client, runtime.NewParameterCodec(scheme), namespace,
		func() *lease { return new(lease) }, func() *coordination.LeaseList { return new(coordination.LeaseList) })}, nil
}

// Status is what a recorder says of itself.
type Status struct {
	Address  string `json:"address"`
	Machines int    `json:"machines"`
	Capacity int    `json:"capacity"`
	Draining bool   `json:"draining,omitempty"`
}

func (c *Cluster) newLease(name, holder, annotation, value string) *lease {
	return &lease{
		ObjectMeta: meta.ObjectMeta{Name: c.fleet + "-" + name, Labels: map[string]string{fleetLabel: c.fleet}, Annotations: map[string]string{annotation: value}},
		Spec:       coordination.LeaseSpec{HolderIdentity: &holder, AcquireTime: new(meta.NowMicro())},
	}
}

func (c *Cluster) sessionLease(session, holder string) *lease {
	return c.newLease(fmt.Sprintf("session-%.16x", sha256.Sum256([]byte(session))), holder, sessionAnnotation, session)
}

func holderOf(l *lease) string {
	if l.Spec.HolderIdentity == nil {
		return ""
	}
	return *l.Spec.HolderIdentity
}

// remove deletes a Lease, unless it has changed. That is no error, and nor is its absence.
func (c *Cluster) remove(ctx context.Context, l *lease) (removed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err = c.leases.Delete(ctx, l.Name, meta.DeleteOptions{Preconditions: &meta.Preconditions{UID: &l.UID, ResourceVersion: &l.ResourceVersion}})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}
