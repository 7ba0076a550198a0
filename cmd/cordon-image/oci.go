package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/images"
)

const (
	maxLayers    = 256
	maxVariables = 1000
	// maxJSON bounds a manifest or a configuration, as registries do.
	maxJSON = 4 << 20
)

// blob is a part of an image.
type blob struct {
	// digest is empty where the format gives none.
	digest string
	open   func() (io.ReadCloser, error)
}

// layered is an OCI or Docker image, wherever it comes from.
type layered struct {
	config blob
	layers []blob
}

func fromManifest(manifest *v1.Manifest, find func(v1.Descriptor) blob) layered {
	l := layered{config: find(manifest.Config)}
	for _, layer := range manifest.Layers {
		l.layers = append(l.layers, find(layer))
	}
	return l
}

// readJSON verifies and decodes a blob, and returns its digest.
func readJSON[T any](u *unpacker, b blob, into *T) (string, error) {
	stream, err := b.open()
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }()
	m := u.limit(io.LimitReader(stream, maxJSON+1), new(int64))
	text, err := io.ReadAll(m)
	if err == nil && len(text) > maxJSON {
		err = fmt.Errorf("it is larger than %d bytes", maxJSON)
	}
	if err == nil {
		err = m.verify(b.digest)
	}
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	return m.digest(), err
}

// unpack applies every layer, and returns the digest of the configuration.
func (l layered) unpack(u *unpacker, image *images.Image) (string, error) {
	var config v1.ConfigFile
	digest, err := readJSON(u, l.config, &config)
	switch {
	case err != nil:
		return "", fmt.Errorf("the image's configuration: %w", err)
	case config.OS != "" && config.OS != "linux" || config.Architecture != "" && config.Architecture != runtime.GOARCH:
		return "", fault.New(fmt.Sprintf("the image is for %s/%s", config.OS, config.Architecture),
			"use one for linux/"+runtime.GOARCH)
	case len(l.layers) == 0 || len(l.layers) != len(config.RootFS.DiffIDs):
		return "", fmt.Errorf("it is not a container image: it has %d layers, and its configuration names %d",
			len(l.layers), len(config.RootFS.DiffIDs))
	case len(l.layers) > maxLayers:
		return "", fmt.Errorf("the image has more than %d layers", maxLayers)
	case len(config.Config.Env) > maxVariables:
		return "", fmt.Errorf("the image sets more than %d variables", maxVariables)
	}
	image.Env = slices.DeleteFunc(config.Config.Env, func(variable string) bool {
		// A plan looks those two folders up on the host, and mounts on them.
		name, _, found := strings.Cut(variable, "=")
		return !found || name == "" || strings.Contains(variable, "\x00") || name == "TMPDIR" || name == "XDG_RUNTIME_DIR"
	})
	var fetched int64
	for i, layer := range l.layers {
		if err := layer.unpack(u, &fetched, config.RootFS.DiffIDs[i].String()); err != nil {
			return "", fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return digest, nil
}

func (b blob) unpack(u *unpacker, fetched *int64, diffID string) error {
	stream, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	m := u.limit(stream, fetched)
	if _, err = u.layer(m, diffID); errors.Is(err, errTooLarge) {
		return err
	}
	// Damage shows as any other error first, and this names the cause.
	return cmp.Or(m.verify(b.digest), err)
}
