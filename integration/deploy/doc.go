// Package deploy tests what muster deploy prints against the systems themselves.
//
// The tests have the build tag deploy, and need root. The script run installs the systems and starts the tests.
//
// Each system runs in namespaces that have no way out, and every job's paths are full of
// the characters that its syntax treats specially.
//
//   - Kubernetes has a real etcd, API server and controller manager. The test stands in for the kubelet and DNS.
//   - TFJob adds the training operator's schema and its rule for exit codes. The test stands in for the operator.
//   - Slurm has a real controller and two hosts, and supervisord is real too.
//   - systemd only verifies the units, and never starts them.
package deploy
