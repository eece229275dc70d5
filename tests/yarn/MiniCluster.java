import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * HDFS, a ResourceManager and two NodeManagers on loopback, until standard input closes.
 *
 * <p>Arguments: a folder to work in, then settings as key=value. Once the daemons are up, the
 * settings that a client needs appear in the folder as conf/yarn-site.xml.
 */
public class MiniCluster {
  private static final List<String> CLIENT_KEYS =
      List.of(
          "fs.defaultFS",
          "dfs.replication",
          "yarn.resourcemanager.address",
          "yarn.resourcemanager.scheduler.address",
          "yarn.resourcemanager.webapp.address");

  public static void main(String[] args) {
    try {
      serve(args);
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1); // a half-started daemon would keep the JVM alive
    }
    System.exit(0);
  }

  private static void serve(String[] args) throws Exception {
    File folder = new File(args[0]);
    Configuration conf = new YarnConfiguration();
    for (int i = 1; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      conf.set(setting[0], setting[1]);
    }
    try (MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File(folder, "hdfs")).build();
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 2, 1, 1)) {
      hdfs.waitActive();
      conf.set("fs.defaultFS", hdfs.getURI().toString());
      yarn.init(conf);
      yarn.start();
      if (!yarn.waitForNodeManagersToConnect(60_000)) {
        throw new IllegalStateException("The NodeManagers did not register.");
      }
      publish(yarn.getConfig(), new File(folder, "conf"));
      System.in.readAllBytes();
    }
  }

  private static void publish(Configuration live, File folder) throws Exception {
    Configuration client = new Configuration(false);
    CLIENT_KEYS.forEach(key -> client.set(key, live.get(key)));
    folder.mkdirs();
    // yarn-site.xml is the signal, so it appears last and whole.
    for (String name : List.of("core-site.xml", "yarn-site.xml")) {
      File draft = new File(folder, name + ".draft");
      try (OutputStream out = new FileOutputStream(draft)) {
        client.writeXml(out);
      }
      draft.renameTo(new File(folder, name));
    }
  }
}
