package plan

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// maxBundle is twenty times the size of a distribution's bundle.
const maxBundle = 4 << 20

// publicBlocks are the PEM labels that a copy keeps.
var publicBlocks = []string{"CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE", "X509 CRL"}

// showCertificates shows the certificate authorities that the command's variables name.
func (f *finder) showCertificates() {
	var seen []string
	for _, variable := range certificateVariables {
		for spelled := range strings.SplitSeq(getenv(f.inherited, variable), ":") {
			if !path.IsAbs(spelled) || slices.Contains(seen, spelled) {
				continue
			}
			seen = append(seen, spelled)
			found, why := f.resolve(spelled), "named by $"+variable
			if found.file.IsDir() {
				f.showCertificateFolder(found, why)
			} else if problem := f.showBundle(found, why); problem != "" {
				f.Warnings = append(f.Warnings, fault.New(
					fmt.Sprintf("$%s names %s, which is left out: %s", variable, spelled, problem),
					"name a PEM file that holds only certificates, or show this one with --read "+fault.ShellWord(found.path)))
			}
		}
	}
}

// needsShowing reports whether a certificate's path is out of sight by cordon's own rules alone.
func (f *finder) needsShowing(found resolved) bool {
	v, _ := f.tree.at(found.path)
	if v.access() >= accessRead {
		f.showWayTo(found)
		return false
	}
	return !found.broken && v.granted != accessHidden && !f.inHostileRoot(found.path) && !f.wasPlanted(found)
}

// showBundle shows a file's certificates, and no key that is saved with them. It returns why it could not, or "".
func (f *finder) showBundle(found resolved, why string) (problem string) {
	if !found.file.IsRegular() || !f.needsShowing(found) {
		return ""
	}
	data, err := local.ReadFile(found.path, maxBundle)
	if err != nil {
		return err.Error()
	}
	v, _ := f.tree.at(found.path)
	public := data
	if !isPublic(data) {
		public = certificatesIn(data)
	}
	switch {
	case len(public) == 0:
		return "it holds no certificate in PEM"
	case bytes.Equal(public, data) && v.credential == nil:
		f.show(found, why)
	case f.Engine.InPlace():
		f.redirectBundle(found.path, string(public))
	default:
		f.showWayTo(found)
		f.supplyCopy(&rule{key: "certificates of", text: f.abbreviate(found.path), origin: why}, found.path, string(public))
		f.toolchains = append(f.toolchains, Toolchain{Path: found.path, Why: why + "; only its certificates"})
	}
	return ""
}

// redirectBundle points the variables that name a file at its copy, where no mount can put that in its place.
func (f *finder) redirectBundle(file, text string) {
	copied := ""
	for _, variable := range certificateVariables {
		if value := getenv(f.Plan.Env, variable); !path.IsAbs(value) || f.resolve(value).path != file {
			continue
		}
		if copied == "" {
			copied = f.scratchCopy("certificates", text)
		}
		f.Plan.Env = setenv(f.Plan.Env, variable, copied)
	}
}

// showCertificateFolder takes one mount for a folder of certificates, and else one for each file that has any.
func (f *finder) showCertificateFolder(dir resolved, why string) {
	if !f.needsShowing(dir) {
		return
	}
	entries := f.list(dir.path)
	holdsMore := slices.ContainsFunc(entries, func(e fsat.Entry) bool {
		if e.Type == unix.S_IFLNK {
			return false
		}
		data, _ := local.ReadFile(join(dir.path, e.Name), maxBundle) // then it is no certificate
		return !isPublic(data)
	})
	if len(entries) > 0 && !holdsMore {
		f.show(dir, why)
	}
	f.showWayTo(dir)
	for _, e := range entries {
		f.showBundle(f.resolve(join(dir.path, e.Name)), why)
	}
}

// isPublic reports whether a file holds certificates and no other PEM block, or is one certificate in DER.
func isPublic(data []byte) bool {
	// Two SEQUENCEs, the outer of which is all of the file, and then X.509's version. No format of keys starts so.
	if len(data) > 12 && data[0] == 0x30 && data[1] == 0x82 && data[4] == 0x30 && data[5] == 0x82 && data[8] == 0xa0 {
		return int(data[2])<<8|int(data[3]) == len(data)-4
	}
	blocks := 0
	for _, label := range publicBlocks {
		blocks += bytes.Count(data, []byte("-----BEGIN "+label+"-----"))
	}
	return blocks > 0 && blocks == bytes.Count(data, []byte("-----BEGIN")) &&
		!bytes.Contains(data, []byte("PRIVATE KEY")) && !bytes.Contains(data, []byte("Private-Key"))
}

// certificatesIn returns the public blocks of a PEM text.
func certificatesIn(data []byte) (kept []byte) {
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\uFEFF")))
	for ; block != nil; block, rest = pem.Decode(rest) {
		if slices.Contains(publicBlocks, block.Type) {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return kept
}
