/* Preloaded, this makes the program seem to run another release of DPDK. */
const char *rte_version(void);

const char *rte_version(void)
{
	return "DPDK 19.11.0";
}
