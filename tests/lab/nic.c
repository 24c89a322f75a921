// Gives each netdev called eth* what veth lacks: a cable module, FEC, a reason for being down, and DCB.
// The kernel's own netlink code serves them, so `ethtool` and `dcb` can judge another reader. The values are planted through debugfs.
#include <linux/debugfs.h>
#include <linux/ethtool.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <net/dcbnl.h>
#include <net/rtnetlink.h>

struct nic {
	struct ethtool_ops ops;
	struct debugfs_blob_wrapper blob;
	u8 eeprom[128 * 257];
	u64 corrected, uncorrectable;
	u32 down_reason;
	u32 flag_reads;
	struct ieee_pfc pfc;
	struct ieee_ets ets;
};
#define NIC(dev) ((struct nic *)(dev)->ethtool_ops)

static int get_eeprom(struct net_device *dev, const struct ethtool_module_eeprom *page, struct netlink_ext_ack *ack)
{
	int at = page->offset + (page->i2c_address == 0x51 ? 256 : 128 * page->page);

	if (!NIC(dev)->eeprom[0] || page->bank)
		return -EIO;
	/* A real module clears these bytes when they are read. */
	if (NIC(dev)->eeprom[0] == 0x11)
		NIC(dev)->flag_reads += at <= 21 && at + page->length > 3;
	if (NIC(dev)->eeprom[0] == 0x18)
		NIC(dev)->flag_reads += (at <= 11 && at + page->length > 8) || (page->page == 0x11 && page->offset <= 152);
	memcpy(page->data, NIC(dev)->eeprom + at, page->length);
	return page->length;
}

static int get_fec(struct net_device *dev, struct ethtool_fecparam *fec)
{
	fec->fec = fec->active_fec = ETHTOOL_FEC_RS;
	return 0;
}

static void get_fec_stats(struct net_device *dev, struct ethtool_fec_stats *stats)
{
	stats->corrected_blocks.total = NIC(dev)->corrected;
	stats->uncorrectable_blocks.total = NIC(dev)->uncorrectable;
}

static int get_down_reason(struct net_device *dev, struct ethtool_link_ext_state_info *info)
{
	info->link_ext_state = NIC(dev)->down_reason;
	return netif_carrier_ok(dev) ? -ENODATA : 0;
}

#define KEPT(name, type) \
	static int get_##name(struct net_device *dev, struct type *value) { *value = NIC(dev)->name; return 0; } \
	static int set_##name(struct net_device *dev, struct type *value) { NIC(dev)->name = *value; return 0; }
KEPT(pfc, ieee_pfc)
KEPT(ets, ieee_ets)

static u8 get_dcbx(struct net_device *dev) { return DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE; }

static const struct dcbnl_rtnl_ops dcb_ops = {
	.ieee_getpfc = get_pfc, .ieee_setpfc = set_pfc, .ieee_getets = get_ets, .ieee_setets = set_ets, .getdcbx = get_dcbx,
};

static void adopt(struct net_device *dev, struct dentry *dir)
{
	struct nic *nic = kvzalloc(sizeof(*nic), GFP_KERNEL);

	if (!nic)
		return;
	nic->ops = *dev->ethtool_ops;
	nic->ops.get_module_eeprom_by_page = get_eeprom;
	nic->ops.get_fecparam = get_fec;
	nic->ops.get_fec_stats = get_fec_stats;
	nic->ops.get_link_ext_state = get_down_reason;
	nic->pfc.pfc_cap = nic->ets.ets_cap = 8;
	nic->blob = (struct debugfs_blob_wrapper){ nic->eeprom, sizeof(nic->eeprom) };
	debugfs_create_blob("eeprom", 0600, dir, &nic->blob);
	debugfs_create_u64("corrected", 0600, dir, &nic->corrected);
	debugfs_create_u64("uncorrectable", 0600, dir, &nic->uncorrectable);
	debugfs_create_u32("down_reason", 0600, dir, &nic->down_reason);
	debugfs_create_u32("flag_reads", 0400, dir, &nic->flag_reads);
	dev->ethtool_ops = &nic->ops;
	dev->dcbnl_ops = &dcb_ops;
}

static int __init start(void)
{
	struct dentry *root = debugfs_create_dir("nic", NULL);
	struct net_device *dev;
	struct net *net;

	rtnl_lock();
	for_each_net(net)
		for_each_netdev(net, dev)
			/* A macvlan is the twin that `ethernet` gives a host's netdev, under the same name. */
			if (!strncmp(dev->name, "eth", 3) && !netif_is_macvlan(dev))
				adopt(dev, debugfs_create_dir(dev->name, root));
	rtnl_unlock();
	return 0;
}
module_init(start);
MODULE_DESCRIPTION("Cable modules, FEC and DCB for a lab's veths");
MODULE_LICENSE("Dual MIT/GPL");
