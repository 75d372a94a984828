package config

// SplitKernelArguments splits a command line as the kernel does: at white
// space outside double quotes. Quotes are kept, and cannot be escaped.
func SplitKernelArguments(line string) []string {
	var args []string
	start, quoted := -1, false
	for i := range len(line) {
		c := line[i]
		if !quoted && (c == ' ' || '\t' <= c && c <= '\r') {
			if start >= 0 {
				args = append(args, line[start:i])
			}
			start = -1
			continue
		}
		if start < 0 {
			start = i
		}
		if c == '"' {
			quoted = !quoted
		}
	}
	if start >= 0 {
		args = append(args, line[start:])
	}
	return args
}
