package policy

// Fakes returns the filters that are stacked on the profile's when the root is
// an image. Their calls do nothing and report success. The command is then uid 0
// of a namespace with one user and no capability, where the calls could only fail.
func Fakes() []Filter {
	return []Filter{
		{"lone-root", []Rule{
			{
				Calls: []string{"chown", "fchown", "lchown", "fchownat", "chown32", "fchown32", "lchown32"},
				Why:   "Package managers and tar give files to other users.",
			},
			{
				Calls: []string{
					"setgroups", "setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid",
					"setgroups32", "setuid32", "setgid32", "setreuid32", "setregid32", "setresuid32", "setresgid32",
				},
				Why: "Packages' scripts and services become other users.",
			},
		}},
	}
}
