// Package e2e tests the real cordon binary, as an ordinary user and as root.
// The tests need root and the build tag e2e; scripts/test runs them. They live
// in mount and network namespaces of their own, with no route out, and use
// only fake homes, accounts and secrets.
package e2e
