package main

import (
	"crypto/x509"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const maxRootsFile = 4 << 20

// readRoots returns the contents of the files, and of the regular files in the folders.
// What cannot be read vouches for nobody, which shows when a server needs it.
func readRoots(paths []string) (texts [][]byte) {
	read := func(path string) {
		if text, err := fsat.Host.ReadFile(path, maxRootsFile); err == nil {
			texts = append(texts, text)
		}
	}
	for _, path := range paths {
		entries, err := fsat.Host.ListPath(path, fsat.NoLimit)
		if err != nil {
			read(path)
		}
		for _, entry := range entries {
			if entry.Type == unix.S_IFREG {
				read(path + "/" + entry.Name)
			}
		}
	}
	return texts
}

func poolOf(certificates [][]byte) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, text := range certificates {
		pool.AppendCertsFromPEM(text)
	}
	return pool
}
