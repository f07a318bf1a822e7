// Package remotetest gives tests a real S3-compatible server: SeaweedFS, on loopback.
package remotetest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// The server's one bucket, and its only account.
const (
	Bucket    = "runs"
	AccessKey = "tester"
	SecretKey = "only-for-tests"
)

// Isolate hides the machine's AWS settings from the test and its children, and keeps them from any metadata service.
func Isolate(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

// Start runs a server for the length of the test, points AWS's variables at it, and returns its URL.
// It skips the test if SeaweedFS is not installed.
func Start(t *testing.T) (endpoint string) {
	program, err := exec.LookPath("weed")
	if err != nil {
		t.Skip("S3 is NOT tested: SeaweedFS (weed) is not on PATH")
	}
	Isolate(t)
	dir := t.TempDir()
	accounts := fmt.Sprintf(`{"identities": [{"name": "tester", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(accounts), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	ports := freePorts(t, 8)
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", service, ports[2*i+1]))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	server := exec.Command(program, args...)
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	// A young server waits 15 s before it makes a second volume, and writes wait with it.
	server.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	require.NoError(t, server.Start())
	running, ended := context.WithTimeout(t.Context(), 3*time.Minute)
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // it is killed
		ended()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill() // unless it has failed
		<-exited
		for _, port := range ports { // it puts these in /tmp whatever it is told
			sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	})

	host := fmt.Sprint("127.0.0.1:", ports[0])
	if err := makeBucket(running, host); err != nil {
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("SeaweedFS did not start: %v\n%s", err, said[max(0, len(said)-4000):])
	}
	t.Setenv("AWS_ACCESS_KEY_ID", AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", SecretKey)
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL", "http://"+host)
	return "http://" + host
}

// makeBucket returns once the server has stored a file.
func makeBucket(ctx context.Context, host string) error {
	client, err := minio.New(host, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return err
	}
	for ; ; time.Sleep(50 * time.Millisecond) {
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // the write shows whether it exists
		if _, err = client.PutObject(ctx, Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{}); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func freePorts(t *testing.T, count int) (ports []int) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
