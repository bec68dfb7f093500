import java.io.FileReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import weka.attributeSelection.BestFirst;
import weka.attributeSelection.CfsSubsetEval;
import weka.core.Instances;

/** Print the CPU seconds of ten runs of Weka's default CFS on an ARFF file, then its choice. */
public class WekaCfs {
    public static void main(String[] arguments) throws Exception {
        Instances table = new Instances(new FileReader(arguments[0]));
        table.setClassIndex(table.numAttributes() - 1);
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        int[] chosen = {};
        for (int run = 0; run < 10; run++) {
            long start = clock.getCurrentThreadCpuTime();
            CfsSubsetEval merit = new CfsSubsetEval();
            merit.buildEvaluator(table);
            chosen = merit.postProcess(new BestFirst().search(merit, table));
            System.out.println((clock.getCurrentThreadCpuTime() - start) / 1e9);
        }
        System.out.println(Arrays.toString(chosen));
    }
}
