// Package packaging holds what scripts/package puts beside the programs, and
// the tests that install cordon as its users do.
//
// The tests need root and the build tag e2e. They build the packages for this machine and install them, and also
// use go install with a local git URL, all in a temporary folder under /srv.
package packaging
