package derive

// keepalivedAtStart matches the settings that keepalived refuses to alter on a reload.
var keepalivedAtStart = lazyRegexp(`^(net_namespace\w*|instance|use_pid_dir|nftables\w*|vrrp_iptables|vrrp_ipsets)\b.*`)

// deriveKeepalived checks the config, since a reload passes over a bad line, and restarts for what a reload cannot alter.
func deriveKeepalived(c *Context) {
	// Status 6 only says that scripts run without enable_script_security, which works.
	if c.Installed("keepalived") {
		c.validate("/etc/keepalived/keepalived.conf", "sh", "-c", "keepalived --config-test || test $? = 6")
	}
	if c.changesAny(keepalivedAtStart()) {
		c.restart("a reload does not apply that", "keepalived.service")
	}
}
