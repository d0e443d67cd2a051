/* perfmon-demo: something real to measure. It knows nothing of perfmon. */
#include "demo.h"

#include <getopt.h>
#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_node_eth_api.h>
#include <rte_node_ip4_api.h>
#include <signal.h>
#include <unistd.h>

enum {
	MOST_WORKERS = 64,
	MOST_EAL_OPTIONS = 64,
	PKT_CLS_IP4_EDGE = 1,
	PORT = 0
};

static const char usage[] =
	"Usage: perfmon-demo [OPTION...] [-- EAL-OPTION...]\n"
	"A small IPv4 router that needs no NIC, huge pages or root. It runs until interrupted.\n\n"
	"  --pcap FILE    replay this capture; by default it generates UDP flows\n"
	"  --workers N    forwarding threads (1)\n"
	"  --flows N      the size of the flow table (1000000)\n"
	"  --rules N      rules in the filter (1000)\n"
	"  --burst N      packets in a batch, up to 256 (64)\n"
	"  --bulk-lookup  look flows up a batch at a time\n"
	"  --rate N       offer this many packets a second to each worker (no limit)\n"
	"  --sweep N      walk the whole flow table every N ms, which stalls the worker\n"
	"  --seconds N    exit after this long\n"
	"  -d LIBRARY     load an EAL plugin, such as libperfmon-dpdk.so\n";

struct settings settings = { .workers = 1, .flows = 1000000, .rules = 1000, .burst = 64 };

static volatile sig_atomic_t stopping;
static char *eal_options[MOST_EAL_OPTIONS];
static int eal_option_count;

static void add_eal_option(char *option)
{
	if (eal_option_count < MOST_EAL_OPTIONS - 1)
		eal_options[eal_option_count++] = option;
}

static unsigned number(const char *name, unsigned long most)
{
	char *end;
	unsigned long value = strtoul(optarg, &end, 10);

	if (*end || !value || value > most) {
		fprintf(stderr, "perfmon-demo: --%s takes a number from 1 to %lu, not '%s'\n", name,
			most, optarg);
		exit(2);
	}
	return (unsigned)value;
}

static void read_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "pcap", required_argument, NULL, 'p' },
		{ "workers", required_argument, NULL, 'w' },
		{ "flows", required_argument, NULL, 'f' },
		{ "rules", required_argument, NULL, 'r' },
		{ "burst", required_argument, NULL, 'b' },
		{ "seconds", required_argument, NULL, 's' },
		{ "rate", required_argument, NULL, 'o' },
		{ "sweep", required_argument, NULL, 'e' },
		{ "bulk-lookup", no_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	add_eal_option(argv[0]);
	for (int option; (option = getopt_long(argc, argv, "d:h", options, NULL)) != -1;) {
		switch (option) {
		case 'p':
			settings.pcap = optarg;
			break;
		case 'w':
			settings.workers = number("workers", MOST_WORKERS);
			break;
		case 'f':
			settings.flows = number("flows", 1 << 24);
			break;
		case 'r':
			settings.rules = number("rules", 100000);
			break;
		case 'b':
			settings.burst = number("burst", RTE_GRAPH_BURST_SIZE);
			break;
		case 's':
			settings.seconds = number("seconds", 1000000);
			break;
		case 'o':
			settings.rate = number("rate", 1000000000);
			break;
		case 'e':
			settings.sweep = number("sweep", 1000000);
			break;
		case 'k':
			settings.bulk_lookup = true;
			break;
		case 'd':
			add_eal_option("-d");
			add_eal_option(optarg);
			break;
		default:
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? 0 : 2);
		}
	}
}

/* The main thread gets the first CPU that we may use, and the workers the others in turn. */
static char *lcores_option(void)
{
	static char option[16 * (MOST_WORKERS + 2)];
	int cpus[CPU_SETSIZE] = { 0 }, count = 0;
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[count++] = cpu;
	int length = sprintf(option, "--lcores=0@%d", cpus[0]);

	for (int worker = 0; worker < (int)settings.workers; worker++)
		length += sprintf(option + length, ",%d@%d", worker + 1,
				  cpus[count > 1 ? 1 + worker % (count - 1) : 0]);
	return option;
}

static void start_eal(int argc, char **argv)
{
	static char *const always[] = { "--no-huge", "--no-pci", "--no-shconf", "--vdev=net_null0",
					"--log-level=*:warning" };
	static char megabytes[32];

	for (size_t i = 0; i < RTE_DIM(always); i++)
		add_eal_option(always[i]);
	sprintf(megabytes, "-m%u", 256 + settings.workers * (8 + settings.flows / 10000));
	add_eal_option(megabytes);
	add_eal_option(lcores_option());
	while (optind < argc)
		add_eal_option(argv[optind++]);
	if (rte_eal_init(eal_option_count, eal_options) < 0)
		rte_exit(EXIT_FAILURE, "cannot start DPDK: %s\n", rte_strerror(rte_errno));
}

static void start_port(void)
{
	struct rte_node_ethdev_config nodes = { .port_id = PORT,
						.num_tx_queues = (uint16_t)settings.workers };
	int rc = rte_eth_dev_configure(PORT, 0, nodes.num_tx_queues, &(struct rte_eth_conf){ 0 });

	for (uint16_t queue = 0; queue < nodes.num_tx_queues && !rc; queue++)
		rc = rte_eth_tx_queue_setup(PORT, queue, 512, rte_socket_id(), NULL);
	if (rc || rte_node_eth_config(&nodes, 1, nodes.num_tx_queues) || rte_eth_dev_start(PORT))
		rte_exit(EXIT_FAILURE,
			 "cannot start the output port; is DPDK's net_null driver installed?\n");
}

static void add_routes(void)
{
	uint8_t addresses[2 * RTE_ETHER_ADDR_LEN] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2 };
	int rc = rte_node_ip4_rewrite_add(0, addresses, sizeof(addresses), PORT);

	/* Two halves make a default route, so that any capture is forwarded. */
	for (uint32_t half = 0; half < 2; half++)
		rc |= rte_node_ip4_route_add(half << 31, 1, 0, RTE_NODE_IP4_LOOKUP_NEXT_REWRITE);
	if (rc)
		rte_exit(EXIT_FAILURE, "cannot add the routes\n");
}

static struct rte_graph *make_graph(unsigned lcore)
{
	struct rte_graph_param shape = { .socket_id = (int)rte_socket_id(),
					 .nb_node_patterns = 1,
					 .node_patterns = (const char *[]){ "traffic" } };
	char name[RTE_GRAPH_NAMESIZE];

	snprintf(name, sizeof(name), "worker-%u", lcore);
	if (rte_graph_create(name, &shape) == RTE_GRAPH_ID_INVALID)
		rte_exit(EXIT_FAILURE, "cannot make the graph of %s; use fewer flows or workers\n",
			 name);
	return rte_graph_lookup(name);
}

static int forward(void *graph)
{
	while (!stopping)
		rte_graph_walk(graph);
	return 0;
}

static void stop(int signal_number)
{
	stopping = signal_number;
}

int main(int argc, char **argv)
{
	struct rte_graph *graphs[MOST_WORKERS + 1];

	read_options(argc, argv);
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	start_eal(argc, argv);
	traffic_set_up();
	filter_set_up();
	start_port();
	rte_node_edge_update(rte_node_from_name("pkt_cls"), PKT_CLS_IP4_EDGE,
			     (const char *[]){ "acl_filter" }, 1);
	for (unsigned lcore = 1; lcore <= settings.workers; lcore++)
		graphs[lcore] = make_graph(lcore);
	add_routes();
	uint64_t start = rte_get_timer_cycles();
	double seconds = 0;

	for (unsigned lcore = 1; lcore <= settings.workers; lcore++)
		rte_eal_remote_launch(forward, graphs[lcore], lcore);
	printf("perfmon-demo: forwarding\n");
	fflush(stdout);
	while (!stopping && (!settings.seconds || seconds < settings.seconds)) {
		usleep(50000);
		seconds = (double)(rte_get_timer_cycles() - start) / (double)rte_get_timer_hz();
	}
	stopping = true;
	rte_eal_mp_wait_lcore();
	printf("perfmon-demo: %.3f million packets a second\n",
	       (double)traffic_packets_made() / RTE_MAX(seconds, 1e-3) / 1e6);
	return rte_eal_cleanup();
}
