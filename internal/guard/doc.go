// Package guard protects what mounts cannot: protected names that do not
// exist yet, files that the host replaces under their mounts, and git directories
// that have no broker. It runs on the host, in trees that the sandbox is changing at
// the same moment, and trusts nothing in them.
//
// Where there is no broker, the supervisor also clones a witness, which ps lists with the supervisor's command line and
// the name sandbox-witness. It shares the supervisor's memory and runs only a list of system calls. If the supervisor is
// killed, the witness waits for the sandbox to die, writes into the journal which guarded names are free, and exits.
// The next launch leaves those names alone.
package guard
