package main

import (
	"os"
	"path"
	"runtime/debug"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git/signer"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/wire"
)

// exitIfGitsSigner is all of the program where git runs it, in the sandbox.
func exitIfGitsSigner() {
	if path.Base(os.Args[0]) == signing.Client {
		os.Exit(signer.Client(protocol.ServiceDir+"/"+signing.Mode, os.Args[1:]))
	}
}

// serveSign is not confined, since it runs the user's own signer.
func serveSign(supervisor wire.Conn) error {
	var config signing.Signer
	return service.Serve(supervisor, &config, func() (service.Handler, error) {
		if config.InImage && usesCLibrary() {
			return nil, fault.New("in an image, git runs cordon-proxy, and this one needs the host's C library",
				"install cordon's package, or build it with CGO_ENABLED=0")
		}
		server, err := signer.NewServer(config)
		return server.Handle, err
	})
}

func usesCLibrary() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"})
}
