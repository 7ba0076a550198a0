package main

import (
	"runtime/debug"

	"github.com/cordon/cordon/internal/cli"
)

// version is set by the linker for a package. Go records it itself in other builds.
var version string

func printVersion() error {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	return cli.PrintLines("cordon " + version)
}
