package bwrap

import "strings"

// lookupEnv finds a variable as getenv(3) does. Its index is -1 if there is none.
func lookupEnv(env []string, name string) (value string, index int) {
	for i, variable := range env {
		if key, value, ok := strings.Cut(variable, "="); ok && key == name {
			return value, i
		}
	}
	return "", -1
}

// searchPath lists the files that execvp(3) would try.
func searchPath(name string, env []string) (paths []string) {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	dirs, i := lookupEnv(env, "PATH")
	if i < 0 {
		dirs = "/bin:/usr/bin"
	}
	for dir := range strings.SplitSeq(dirs, ":") {
		if dir != "" {
			dir += "/"
		}
		paths = append(paths, dir+name)
	}
	return paths
}
